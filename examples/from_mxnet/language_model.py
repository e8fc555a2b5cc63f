"""A word-level language model in Gluon, with tied weights and truncated backpropagation.

It is MXNet code, and prints the same there: `plait run examples/from_mxnet/language_model.py`.
"""

import math

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon import nn, rnn

TEXT = """the cat sat on the mat . the dog lay by the door . a bird sang in the tree .
a fish swam in the pond ."""
BATCH, BPTT, WIDTH, EPOCHS = 4, 7, 24, 10


class RNNModel(gluon.Block):
    def __init__(self, vocab_size, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.encoder = nn.Embedding(vocab_size, WIDTH)
            self.rnn = rnn.LSTM(WIDTH, num_layers=2, input_size=WIDTH)
            self.decoder = nn.Dense(vocab_size, in_units=WIDTH, params=self.encoder.params)

    def forward(self, inputs, hidden):
        output, hidden = self.rnn(self.encoder(inputs), hidden)
        return self.decoder(output.reshape((-1, WIDTH))), hidden

    def begin_state(self, *args, **kwargs):
        return self.rnn.begin_state(*args, **kwargs)


ctx = mx.cpu()
vocab = sorted(set(TEXT.split()))
corpus = mx.nd.array([vocab.index(word) for word in TEXT.split() * 9], ctx=ctx)
data = corpus.reshape((BATCH, -1)).T

model = RNNModel(len(vocab))
model.initialize(ctx=ctx)
random = np.random.RandomState(0)  # the two libraries' own generators draw different numbers
for parameter in model.collect_params().values():
    parameter.set_data(mx.nd.array(random.uniform(-0.4, 0.4, parameter.shape)))
trainer = gluon.Trainer(model.collect_params(), "adam", {"learning_rate": 0.02})
loss = gluon.loss.SoftmaxCrossEntropyLoss()

for epoch in range(1, EPOCHS + 1):
    hidden = model.begin_state(func=mx.nd.zeros, batch_size=BATCH, ctx=ctx)
    losses = []
    for i in range(0, len(data) - BPTT, BPTT):
        hidden = [state.detach() for state in hidden]
        with autograd.record():
            output, hidden = model(data[i : i + BPTT], hidden)
            L = loss(output, data[i + 1 : i + 1 + BPTT].reshape((-1,))).mean()
        L.backward()
        gluon.utils.clip_global_norm([p.grad(ctx) for p in model.collect_params().values()], 0.5)
        trainer.step(1)
        losses.append(L.asscalar())
    if epoch % 2 == 0:
        print(f"epoch {epoch}: perplexity {math.exp(np.mean(losses)):.2f}")

words, hidden = ["the", "cat"], model.begin_state(batch_size=1, ctx=ctx)
for at in range(13):
    output, hidden = model(mx.nd.array([[vocab.index(words[at])]], ctx=ctx), hidden)
    if at == len(words) - 1:
        words.append(vocab[int(output.argmax(axis=1).asscalar())])
print(*words)
