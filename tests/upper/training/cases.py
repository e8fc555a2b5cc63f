"""Programs that run in both MXNet and Plait. Each takes `mx`, and gives nested lists of values."""

import random
from functools import partial
from pathlib import Path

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
