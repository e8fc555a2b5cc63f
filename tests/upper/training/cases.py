"""Programs that run in both MXNet and Plait. Each takes `mx`, and gives nested lists of values."""

import random
import struct
import zlib
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

RECORDED = Path(__file__).with_name("recorded")
CASES = {}


def case(*settings):
    def add(function):
        for each in settings or [()]:
            each = each if isinstance(each, tuple) else (each,)
            CASES[f"{function.__name__}{list(each)}"] = partial(call, function, each)
        return function

    return add


def call(function, settings, mx):
    random.seed(3)
    np.random.seed(3)  # noqa: NPY002
    return plain(function(mx, *settings))


def plain(value):
    """As JSON holds it. An array also has its dtype."""
    value = value.asnumpy() if hasattr(value, "asnumpy") else value
    if isinstance(value, np.ndarray):
        flat = [float(f"{x:.7g}") for x in value.ravel()]
        return {"dtype": value.dtype.name, "shape": list(value.shape), "values": flat}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def values(seed, *shape):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


OPTIMIZERS = [
    *[(name, {}) for name in ("sgd", "nag", "signum", "ftml", "lars", "lbsgd", "lamb", "dcasgd")],
    *[(name, {}) for name in ("adam", "adagrad", "rmsprop", "adadelta", "ftrl", "adamax", "nadam")],
    *[(name, {"momentum": 0.8}) for name in ("sgd", "ccsgd", "nag")],
    ("test", {}),
    *[(name, {"beta2": 0.875}) for name in ("ftml", "lamb")],
    ("signum", {"momentum": 0}),
    ("signum", {"wd_lh": 0.2}),
    ("lars", {"momentum": 0.8, "eta": 0.5, "eps": 0.1}),
    ("lars", {"momentum": 0.8, "eta": 0.5, "momentum_correction": False}),
    ("lbsgd", {"batch_scale": 2, "warmup_strategy": "lars"}),
    ("lbsgd", {"batch_scale": 2, "warmup_strategy": "sqrt", "updates_per_epoch": 2}),
    ("lbsgd", {"batch_scale": 2, "warmup_strategy": "power2", "begin_epoch": 1}),
    ("lbsgd", {"momentum": 0.8}),
    ("lamb", {"lower_bound": 0.9, "upper_bound": 1.0, "bias_correction": False}),
    ("rmsprop", {"centered": True, "gamma2": 0.5, "clip_weights": 0.6}),
    ("ftrl", {"lamda1": 0.3, "beta": 2}),
]


@case(*[(*each, is_tuned) for each in OPTIMIZERS for is_tuned in (False, True)])
def optimizer(mx, name, settings, is_tuned):
    if is_tuned:
        settings = {
            **settings,
            "wd": 0.1,
            "rescale_grad": 0.5,
            "clip_gradient": 0.3,
            "begin_num_update": 1,
            "learning_rate": 0.1,
            "lr_scheduler": mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.1),
            "param_idx2name": {0: "a_weight", 1: "a_gamma", 2: "a_bias"},
        }
    made = mx.optimizer.create(name, **settings)
    made.set_lr_mult({"a_gamma": 2})
    update = mx.optimizer.get_updater(made)
    weights = [mx.nd.array(values(i, 3)) for i in range(3 if is_tuned else 1)]
    for step in range(6):
        for i, weight in enumerate(weights):
            update(i, mx.nd.array(values(10 * step + i + 5, 3)), weight)
    # MXNet's kernels for these two round 0.999 to float32, which shows in 1 - beta2.
    is_rounded = name in ("ftml", "lamb") and "beta2" not in settings
    return weights, None if is_rounded else update.states[0]


@case(("sgd", {}), *[(name, {"momentum": 0.5, "wd": 0.5}) for name in ("sgd", "nag")], ("adam", {}))
def multi_precision(mx, name, settings):
    update = mx.optimizer.get_updater(mx.optimizer.create(name, multi_precision=True, **settings))
    weight = mx.nd.array(values(0, 3), dtype="float16")
    for step in range(3):
        update(0, mx.nd.array(values(step + 1, 3), dtype="float16"), weight)
    return weight, update.states[0]


@case()
def group_adagrad(mx):
    update = mx.optimizer.get_updater(mx.optimizer.contrib.GroupAdaGrad(clip_gradient=0.5))
    weight = mx.nd.array(values(0, 2, 3))
    for step in range(3):
        update(0, mx.nd.array(values(step + 1, 2, 3)), weight)
    return weight, update.states[0]


@case(
    ("FactorScheduler", {"step": 2, "factor": 0.5, "stop_factor_lr": 0.001}),
    ("FactorScheduler", {"step": 3, "factor": 0.5, "warmup_steps": 4, "warmup_begin_lr": 0.002}),
    ("MultiFactorScheduler", {"step": [2, 3, 9], "factor": 0.5, "warmup_steps": 4}),
    ("PolyScheduler", {"max_update": 9, "final_lr": 0.001, "warmup_steps": 2}),
    ("CosineScheduler", {"max_update": 9, "warmup_steps": 2, "warmup_mode": "constant"}),
)
def scheduler(mx, name, settings):
    schedules = [getattr(mx.lr_scheduler, name)(**settings) for _ in range(2)]
    mx.optimizer.SGD(learning_rate=0.3, lr_scheduler=schedules[1])
    return [[schedule(n) for n in (0, 1, 2, 3, 4, 4, 5, 8, 9, 10, 20)] for schedule in schedules]


@case(
    ("zeros", {}),
    ("one", {}),
    ("constant", {"value": 3}),
    ("bilinear", {}),
    ("lstmbias", {"forget_bias": 2}),
)
def initializer(mx, name, settings):
    made = mx.init.create(name, **settings)
    names = ["a_weight", "a_bias", "a_gamma", "a_beta", "a_min", "a_max"]
    shapes = [(8,) if name == "lstmbias" else (2, 1, 3, 5), *[(1,)] * 5]
    arrays = [mx.nd.full(shape, 7) for shape in shapes]
    for each, array in zip(names, arrays, strict=True):
        made(mx.init.InitDesc(each), array)
    return arrays, made.dumps()


@case(
    ("uniform", {"scale": 0.7}),
    ("normal", {"sigma": 0.3}),
    ("orthogonal", {"scale": 9}),
    ("xavier", {"magnitude": 81}),
    ("xavier", {"rnd_type": "gaussian", "factor_type": "in", "magnitude": 9}),
    ("xavier", {"factor_type": "out", "magnitude": 43}),
    ("msraprelu", {"slope": 0.5}),
)
def description(mx, name, settings):
    return mx.init.create(name, **settings).dumps()


@case(
    *[(name, {}, "classes") for name in ("acc", "ce", "nll_loss", "pcc", "loss")],
    ("top_k_accuracy", {"top_k": 2}, "classes"),
    *[("perplexity", {"ignore_label": label}, "classes") for label in (None, 1)],
    *[(name, {"average": how}, "binary") for name in ("f1", "mcc") for how in ("macro", "micro")],
    *[(name, {}, "numbers") for name in ("mae", "mse", "rmse", "pearsonr")],
    (["acc", "ce"], {}, "classes"),
)
def metric(mx, name, settings, kind):
    made, found = mx.metric.create(name, **settings), []
    for step in range(4):
        pairs = []
        for seed in 2 * step, 2 * step + 1:
            scores = abs(values(seed, 5 + step, {"classes": 4, "binary": 2, "numbers": 1}[kind]))
            label = abs(values(seed + 9, 5 + step, 1)) * scores.shape[1]
            label = label if kind == "numbers" else np.floor(label.ravel())
            pairs.append((mx.nd.array(label), mx.nd.array(scores)))
        made.update(*map(list, zip(*pairs, strict=True)))
        found.append([made.get_name_value(), made.get_global()])
        if step == 1:
            made.reset_local()
    return found


@case()
def pooled_correlation(mx):
    made = mx.metric.PearsonCorrelation(average="micro")
    for step in range(3):
        made.update([mx.nd.array(values(step, 5) + step)], [mx.nd.array(values(step + 7, 5))])
    return made.get()


@case(*[(how, mixed) for how in ("pad", "discard", "roll_over") for mixed in (False, True)])
def array_iterator(mx, ending, shuffle):
    batches = mx.io.NDArrayIter(np.arange(7), np.arange(7) * 2, 3, shuffle, ending)
    found = [str(batches.provide_data), str(batches.provide_label)]
    for _ in range(4):
        found.append([(batch.data, batch.label, batch.pad) for batch in batches])
        batches.reset()
    return found


@case()
def named_arrays(mx):
    data = {"b": np.ones((4, 2), "int32"), "a": mx.nd.ones(4, dtype="int32")}
    batches = mx.io.NDArrayIter(data, [np.ones(4), np.ones(4, "uint8")], 2, layout="NT")
    resized = mx.io.ResizeIter(mx.io.NDArrayIter(np.arange(4), None, 2), 3)
    return str(batches.provide_data), str(batches.provide_label), [each.data for each in resized]


@case(True, False)
def csv_iterator(mx, round_batch):
    path, column = str(RECORDED / "table.csv"), str(RECORDED / "column.csv")
    batches = mx.io.CSVIter(data_csv=path, data_shape=(2,), batch_size=2, round_batch=round_batch)
    labelled = mx.io.CSVIter(data_csv=path, data_shape=(2,), label_csv=column, batch_size=2)
    found = [str(batches.provide_data), str(batches.provide_label), plain(next(labelled).label)]
    for _ in range(3):
        # The values are read at once, because MXNet reuses the batches' memory.
        found.append([(b.data[0].asnumpy()[: 2 - b.pad], b.label[0].shape, b.pad) for b in batches])
        batches.reset()
    return found


@case(True, False)
def mnist_iterator(mx, flat):
    files = {"image": str(RECORDED / "images.idx"), "label": str(RECORDED / "labels.idx")}
    batches = mx.io.MNISTIter(**files, batch_size=2, shuffle=False, flat=flat, silent=True)
    return str(batches.provide_data), [plain([each.data, each.label]) for each in batches]


@case("keep", "discard", "rollover")
def loader(mx, ending):
    data = mx.gluon.data
    arrays = data.ArrayDataset(mx.nd.array(values(0, 5, 2)), mx.nd.arange(5), np.arange(5))
    found = []
    for dataset in arrays, arrays.transform_first(lambda x: 2 * x), data.ArrayDataset(values(0, 5)):
        batches = data.DataLoader(dataset, 3, shuffle=True, last_batch=ending)
        found += [(len(batches), list(batches)) for _ in range(2)]
    return found


@case()
def datasets(mx):
    numbers = mx.gluon.data.SimpleDataset(list(range(8)))
    chosen = [
        *(numbers.shard(3, i) for i in range(3)),
        *map(numbers.take, (3, 30, None)),
        numbers.filter(lambda x: x % 3),
        numbers.sample(mx.gluon.data.SequentialSampler(2, 4)),
        numbers.transform(lambda x: (x, -x)).transform_first(lambda x: x + 1, lazy=False),
    ]
    return [[each[i] for i in range(len(each))] for each in chosen]


def picture(mx, dtype="float32"):
    return mx.nd.array(np.floor(abs(values(0, 5, 7, 3)) * 255), dtype=dtype)


@case(*[(w, h, interp) for w, h in [(3, 2), (9, 6), (4, 8)] for interp in range(5)])
def resizing(mx, w, h, interp):
    return mx.image.imresize(picture(mx)[:, :, :1], w, h, interp)


@case(*range(5))
def resizing_bytes(mx, interp):
    return mx.image.imresize(picture(mx, "uint8"), 4, 3, interp)


@case()
def cropping(mx):
    image, small = mx.image, picture(mx)[:, :, :2]
    return (
        [image.resize_short(small[:, :, :1], size, 9) for size in (3, 6)],
        image.resize_short(small, 3),
        image.center_crop(small, (2, 2)),
        image.center_crop(small, (2, 8)),
        image.random_crop(small, (3, 2)),
        [image.random_size_crop(small, (2, 2), (0.2, 0.9), (0.5, 2)) for _ in range(3)],
        [image.copyMakeBorder(small[:2, :3], 1, 0, 2, 1, type=kind, value=9) for kind in range(5)],
    )


@case({}, {"zoom_in": True}, {"zoom_out": True})
def rotating(mx, zoom):
    images = mx.nd.array(values(0, 2, 1, 3, 4))
    turned = mx.image.imrotate(images, mx.nd.array([-70, 20]), **zoom)
    return turned, mx.image.random_rotate(images[0], (0, 90), **zoom)


@case()
def augmenting(mx):
    amounts = dict.fromkeys(("brightness", "contrast", "saturation", "hue", "pca_noise"), 0.3)
    flags = dict.fromkeys(("rand_crop", "rand_resize", "rand_mirror", "mean", "std"), True)
    augmenters = mx.image.CreateAugmenter((3, 2, 3), 6, rand_gray=0.5, **amounts, **flags)
    return [mx.image.SequentialAug(augmenters)(picture(mx)) for _ in range(4)]


@case()
def transforming(mx):
    t = mx.gluon.data.vision.transforms
    tensor = [t.ToTensor(), t.Normalize((0.1, 0.2, 0.3), 2)]
    chains = [
        [t.Resize(2, keep_ratio=True), *tensor, t.Rotate(30)],
        [t.Resize((2, 3)), t.Cast("float64")],
        [t.CenterCrop(2), *tensor, t.RandomRotation((10, 50))],
        [t.CropResize(1, 2, 4, 3, 2, 1)],
        [t.RandomResizedCrop(2)],
    ]
    return [t.Compose(chain)(picture(mx)) for chain in chains]


@case()
def hues(mx):
    if mx.__name__ == "mxnet":
        return [mx.nd.image.random_hue(picture(mx)[:2], x, x) for x in (0.8, 1.1)]
    from plait._upper.image._colours import with_hue

    return [with_hue(picture(mx)[:2], x) for x in (0.8, 1.1)]


@case()
def decoding(mx):
    path = RECORDED / "picture.png"
    return mx.image.imread(str(path)), mx.image.imdecode(path.read_bytes(), to_rgb=False)


@case()
def records(mx):
    path = str(RECORDED / "pictures.rec")
    images = mx.gluon.data.vision.ImageRecordDataset(path)
    raw = mx.gluon.data.RecordFileDataset(path)
    batches = mx.image.ImageIter(2, (3, 1, 2), label_width=2, path_imgrec=path)
    found = [(each.data, each.label, each.pad) for each in batches]
    return [images[i] for i in range(len(images))], raw[1].hex(), found


@case()
def store(mx):
    kv, out = mx.kv.create("local"), [mx.nd.zeros(2), mx.nd.zeros(2)]
    kv.init([3, 5], [mx.nd.ones(2), mx.nd.ones(2)])
    kv.push(3, [mx.nd.full(2, 2), mx.nd.full(2, 4)])
    kv.set_optimizer(mx.optimizer.SGD(learning_rate=0.1))
    kv.push(5, [mx.nd.full(2, 2), mx.nd.full(2, 4)])
    kv.pull([3, 5], out=out)
    return out, kv.type, kv.rank, kv.num_workers


def network(mx, contexts):
    net = mx.gluon.nn.Sequential(prefix="net_")
    with net.name_scope():
        net.add(mx.gluon.nn.Dense(3, "tanh", in_units=2), mx.gluon.nn.Dense(1, in_units=3))
    net.initialize(ctx=contexts)
    for seed, param in enumerate(net.collect_params().values()):
        param.set_data(mx.nd.array(values(seed, *param.shape)))
    net[0].bias.lr_mult, net[1].weight.wd_mult = 2, 0
    return net


def adam(mx, net, **options):
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.1)
    settings = {"learning_rate": 0.1, "wd": 0.1, "lr_scheduler": schedule, "rescale_grad": 3}
    return mx.gluon.Trainer(net.collect_params(), "adam", settings, **options)


def train(mx, net, trainer, steps, rows=slice(None)):
    for step in steps:
        batch = mx.nd.array(values(step, 4, 2)[rows])
        parts = mx.gluon.utils.split_and_load(batch, net[0].weight.list_ctx())
        with mx.autograd.record():
            losses = [net(part) ** 2 for part in parts]
        mx.autograd.backward(losses)
        trainer.step(4)
    return [param.list_data() for param in net.collect_params().values()]


@case((1, {}), (2, {}), (2, {"update_on_kvstore": False}), (2, {"kvstore": None}))
def training(mx, devices, options):
    net = network(mx, [mx.cpu(i) for i in range(devices)])
    trainer = adam(mx, net, **options)
    return train(mx, net, trainer, range(5)), trainer.learning_rate


@case(1, 2)
def resuming_from_mxnet(mx, devices):
    net = network(mx, [mx.cpu(i) for i in range(devices)])
    trainer = adam(mx, net)
    trainer.load_states(str(RECORDED / "adam.states"))
    return train(mx, net, trainer, range(3))


def png(pixels):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", pixels.shape[1], len(pixels), 8, 2, 0, 0, 0)
    rows = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(rows) + chunk(b"IEND")


def write_pictures(mx, folder):
    """Five PNG images of different sizes. The last is smaller than the crops."""
    paths = f"{folder}/a.idx", f"{folder}/a.rec"
    writer = mx.recordio.MXIndexedRecordIO(*paths, "w")
    for i, size in enumerate([(4, 5), (5, 4), (6, 6), (4, 7), (1, 2)]):
        pixels = np.random.RandomState(i).randint(0, 256, (*size, 3)).astype("uint8")
        writer.write_idx(10 + i, mx.recordio.pack(mx.recordio.IRHeader(0, i, i, 0), png(pixels)))
    writer.close()
    return paths


@case()
def record_files(mx):
    magic = struct.pack("<I", 0xCED7230A)
    header = mx.recordio.IRHeader(0, [1.5, 2], 3, 4)
    given = [
        b"odd",
        magic,
        b"a" + magic,
        b"four" + 2 * magic + b"x",
        mx.recordio.pack(header, b"!"),
    ]
    with TemporaryDirectory() as folder:
        paths = f"{folder}/a.idx", f"{folder}/a.rec"
        writer = mx.recordio.MXIndexedRecordIO(*paths, "w", key_type=str)
        for key, record in zip("edcba", given, strict=True):
            writer.write_idx(key, record)
        writer.close()
        reader = mx.recordio.MXIndexedRecordIO(*paths, "r", key_type=str)
        found = [reader.read_idx("c"), reader.read(), *iter(reader.read, None)]
        reader.reset()
        found += [reader.read(), *(Path(path).read_bytes() for path in paths)]
    header, rest = mx.recordio.unpack(given[-1])
    return reader.keys, [each.hex() for each in (*found, rest)], header


@case(-1, 0, 1)
def unpacking_an_image(mx, iscolor):
    greys = np.arange(6, dtype="uint8").reshape(2, 3, 1).repeat(3, 2)
    pixels = greys if iscolor == 0 else picture(mx, "uint8").asnumpy()[:2, :3]
    header, encoded = mx.recordio.unpack(mx.recordio.pack((0, 7, 0, 0), png(pixels)))
    if mx.__name__ == "mxnet":  # its `unpack_img` needs OpenCV's package, and this is the same call
        return header, mx.image.imdecode(encoded, abs(iscolor), False).asnumpy().squeeze()
    return mx.recordio.unpack_img(mx.recordio.pack(header, encoded), iscolor)


@case(
    {},
    {"resize": 3, "mirror": True, "data_name": "x"},
    {"pad": 1, "fill_value": 9, "data_shape": (3, 5, 6)},
    {"mean_r": 10, "mean_g": 20, "mean_b": 30, "std_r": 2, "std_b": 4, "scale": 0.5},
    {"mean_img": True, "mirror": True},
    {"dtype": "uint8", "num_parts": 5, "part_index": 3, "batch_size": 1},
)
def record_iterator(mx, options):
    with TemporaryDirectory() as folder:
        index, path = write_pictures(mx, folder)
        options = {"data_shape": (3, 2, 3), "batch_size": 3, "inter_method": 0, **options}
        if "mean_img" in options:
            options["mean_img"] = f"{folder}/mean.bin"
            mx.nd.save(options["mean_img"], {"mean_img": mx.nd.array(values(0, 3, 2, 3) * 99)})
        batches = mx.io.ImageRecordIter(path_imgrec=path, path_imgidx=index, verbose=0, **options)
        found = [plain([each.data, each.label, each.pad]) for each in batches]
        for _ in range(2):
            batches.reset()
            found += [plain([each.label, each.pad]) for each in batches]
    return str(batches.provide_data), str(batches.provide_label), found


def fitted(mx, module, batches):
    class Fixed(mx.init.Initializer):
        def _init_weight(self, name, array):
            array[:] = values(array.size, *array.shape)

    rates = {"learning_rate": 0.5}
    module.fit(
        batches, None, mx.metric.Loss(), optimizer_params=rates, initializer=Fixed(), num_epoch=1
    )
    return {**module.get_params()[0], **module.get_params()[1]}


def joined(arrays):
    names = sorted(arrays)
    return names, np.concatenate([arrays[name].asnumpy() for name in names], axis=None)


@case("NT", "TN")
def older_cells_with_buckets(mx, layout):
    words = [line.split() for line in ("a b", "b c a", "c", "a d d b", "d a c", "b b", "e a b c")]
    sentences, vocab = mx.rnn.encode_sentences(words, invalid_label=0, start_label=0)
    batches = mx.rnn.BucketSentenceIter(sentences, 2, [2, 4], invalid_label=0, layout=layout)
    stack = mx.rnn.SequentialRNNCell()
    stack.add(mx.rnn.BidirectionalCell(mx.rnn.LSTMCell(1, "l_"), mx.rnn.GRUCell(1, "r_")))
    stack.add(mx.rnn.DropoutCell(0))
    stack.add(mx.rnn.ResidualCell(mx.rnn.RNNCell(2)))

    def graph(length):
        vectors = mx.sym.Embedding(mx.sym.var("data"), input_dim=6, output_dim=2, name="words")
        stack.reset()
        outputs, _ = stack.unroll(length, vectors, layout=layout, merge_outputs=True)
        scores = mx.sym.FullyConnected(outputs.reshape((-1, 2)), num_hidden=6, name="scores")
        loss = mx.sym.SoftmaxOutput(scores, mx.sym.var("softmax_label").reshape(-1), name="softmax")
        return loss, ["data"], ["softmax_label"]

    weights = fitted(mx, mx.mod.BucketingModule(graph, batches.default_bucket_key), batches)
    with TemporaryDirectory() as folder:
        mx.rnn.do_rnn_checkpoint(stack, f"{folder}/a")(0, graph(2)[0], weights, {})
        saved = mx.nd.load(f"{folder}/a-0001.params")
        loaded = mx.rnn.load_rnn_checkpoint(stack, f"{folder}/a", 1)[1]
    return sentences, [*vocab.items()], joined(saved), joined(loaded)


@case()
def gluon_layers_in_a_module(mx):
    nn = mx.gluon.nn
    net = nn.HybridSequential(prefix="")
    net.add(nn.Dense(3, bias_initializer="ones", prefix="a_"), nn.PReLU(prefix="b_"))
    net.add(nn.BatchNorm(gamma_initializer=mx.init.Constant(0.5), prefix="c_"))
    module = mx.mod.Module(mx.sym.SoftmaxOutput(net(mx.sym.var("data")), name="softmax"))
    weights = fitted(mx, module, mx.io.NDArrayIter(values(0, 4, 2), np.arange(4) % 3, 4))
    del weights["b_alpha"]  # MXNet's executor has a wrong gradient for it
    group = module._exec_group
    return joined(weights), group.param_names, group.grad_arrays[-1], group.param_arrays[0]


@case()
def custom_operator_with_state(mx):
    class Counting(mx.operator.CustomOp):
        calls = 0

        def forward(self, is_train, req, in_data, out_data, aux):
            self.calls += 1
            self.assign(out_data[0], req[0], in_data[0] + self.calls)

    @mx.operator.register("counting")
    class Description(mx.operator.CustomOpProp):
        def create_operator(self, *layouts):
            return Counting()

    twice = mx.sym.Custom(mx.sym.Custom(mx.sym.var("x"), op_type="counting"), op_type="counting")
    first, second = (twice.simple_bind(mx.cpu(), x=(1,)) for _ in range(2))
    found = [each.forward(x=mx.nd.zeros(1))[0].asscalar() for each in (first, first, second, first)]
    return found, [mx.nd.Custom(mx.nd.zeros(1), op_type="counting").asscalar() for _ in range(2)]


@case()
def summary_of_a_symbol(mx):
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=2, name="conv")
    x = mx.sym.elemwise_add(mx.sym.BatchNorm(x, name="norm"), x, name="sum")
    x = mx.sym.Flatten(x, name="flat")  # MXNet miscounts the weights of a layer that flattens
    x = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=3, name="dense"), name="softmax")
    with redirect_stdout(StringIO()) as text:
        mx.viz.print_summary(x, {"data": (4, 1, 5, 6)}, line_length=72)
    return text.getvalue().splitlines()


@case("write", "add")
def a_zeroed_gradient_is_stale(mx, grad_req):
    net = mx.gluon.nn.Dense(1, use_bias=False, in_units=1)
    net.initialize("ones")
    net.weight.grad_req = grad_req
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "wd": 1})
    with mx.autograd.record():
        loss = net(mx.nd.ones((1, 1)))
    loss.backward()
    trainer.step(1)
    net.collect_params().zero_grad()
    trainer.step(1, ignore_stale_grad=True)
    return net.weight.data(), net.weight.grad()


@case()
def vocabulary(mx):
    text = mx.contrib.text
    counts = text.utils.count_tokens_from_str("c B a\nb  <pad> a d\nc c <pad> e e", to_lower=True)
    vocab = text.vocab.Vocabulary(counts, 3, 2, reserved_tokens=["<pad>"])
    return vocab.idx_to_token, vocab.to_indices(["b", "d"]), vocab.to_tokens(2), len(vocab)


@case()
def registry(mx):
    class Animal:
        def __init__(self, legs=4):
            self.legs = legs

    @mx.registry.get_alias_func(Animal, "animal")("bird")
    @mx.registry.get_register_func(Animal, "animal")
    class Hen(Animal):
        pass

    hen = mx.registry.get_create_func(Animal, "animal")("Bird", legs=2)
    return type(hen) is Hen, hen.legs, sorted(mx.registry.get_registry(Animal))
