"""Names that MXNet has: those that Plait lacks, and the small ones that it keeps."""

import importlib
import pickle
from operator import attrgetter

import pytest
from gpus import simulated_gpus
from support import run_python

import plait as mx
from plait import engine, nd


@pytest.mark.parametrize(
    "name",
    [
        "onnx",
        "monitor",
        "ndarray.sparse",
        "ndarray.ftml_update",
        "ndarray.NDArray.handle",
        "test_utils.get_cifar10",
        "io.LibSVMIter",
        "contrib.amp.init",
        "rnn.FusedRNNCell",
        "gluon.contrib.estimator",
        "symbol.Correlation",
        "symbol.contrib.Proposal",
    ],
)
def test_a_name_that_only_mxnet_has_is_explained(name):
    with pytest.raises(AttributeError, match=rf"^MXNet has mxnet.{name}, .* docs/mxnet\.md"):
        attrgetter(name)(mx)


def test_a_missing_method_is_explained_and_costs_the_others_nothing():
    with pytest.raises(AttributeError, match=r"MXNet has .*\.handle"):
        nd.ones(1).handle  # noqa: B018
    assert not hasattr(nd.NDArray, "__getattr__")
    assert {"handle", "shape", "sum"}.intersection(dir(nd.ones(1))) == {"shape", "sum"}


def test_each_of_mxnets_names_is_present_or_explained():
    code = """if True:
        import operator, pathlib, types, plait
        for line in pathlib.Path(plait._mxnet.__file__).with_name("names.txt").open():
            owner, *names = line.split()
            for name in names:
                try:
                    operator.attrgetter(f"{owner}.{name}")(types.SimpleNamespace(mxnet=plait))
                except AttributeError as error:
                    assert str(error).startswith(f"MXNet has {owner}.{name}, "), error
    """
    run_python("-c", code)


@pytest.mark.parametrize("owner", [mx, nd, nd.random, nd.ones(1)], ids=type)
def test_a_typo_gets_the_ordinary_error(owner):
    with pytest.raises(AttributeError, match=r"' (object )?has no attribute 'zeroes'$") as caught:
        owner.zeroes  # noqa: B018
    assert (caught.value.name, caught.value.obj is owner) == ("zeroes", True)  # for "Did you mean"


def test_imports_are_explained_with_no_install():
    with pytest.raises(ImportError, match=r"MXNet has mxnet\.onnx"):
        from plait import onnx  # noqa: F401
    with pytest.raises(ImportError, match=r"^No module named"):
        importlib.import_module("plait.nd.zeros")


@pytest.mark.parametrize("name", ["image", "io", "module", "symbol"])
def test_a_package_is_also_its_submodule_of_the_same_name(name):
    package = getattr(mx, name)
    assert getattr(package, name) is importlib.import_module(f"plait.{name}.{name}") is package


def test_contrib_has_the_contributed_operators_under_every_name():
    code = """if True:
        import plait; plait.compat.install()
        import mxnet as mx, mxnet.contrib.symbol
        from mxnet.contrib.amp import amp
        from mxnet.contrib.ndarray import MultiBoxPrior
        from mxnet.module.base_module import BaseModule
        from mxnet.optimizer.optimizer import Optimizer
        assert mx.contrib.nd is mx.nd.contrib and MultiBoxPrior is mx.nd.contrib.MultiBoxPrior
        assert mx.contrib.sym is mx.contrib.symbol is mx.sym.contrib and mx.sym.op is mx.sym
    """
    run_python("-c", code)


def test_importing_plait_leaves_the_rest_for_later():
    code = """if True:
        import sys, plait
        assert "plait.test_utils" not in sys.modules and "mxnet" not in sys.modules
        assert plait._mxnet._names.cache_info().currsize == 1  # those of NDArray
        assert plait.test_utils.same(1, 1) and plait.nd.ndarray.NDArray is plait.nd.NDArray
    """
    run_python("-c", code)


def test_cpu_pinned_is_a_context_on_the_host():
    pinned = mx.cpu_pinned(1)
    assert (repr(pinned), pinned.device_typeid) == ("cpu_pinned(1)", 3)
    assert pickle.loads(pickle.dumps(pinned)) is pinned is not mx.cpu(1)
    with pinned, simulated_gpus():
        x = nd.array([1, 2]) + nd.ones(2, mx.cpu())
        assert x.context is mx.Context.default_ctx is pinned
        assert (x.as_in_context(mx.gpu()) * 2).as_in_context(pinned).tolist() == [4, 6]
    assert mx.Context.devtype2str[mx.Context.devstr2type["cpu_pinned"]] == "cpu_pinned"


def test_a_gpus_cached_memory_is_free_after_empty_cache():
    with simulated_gpus():
        free, total = mx.context.gpu_memory_info(1)
        nd.ones(1024, mx.gpu(1))
        nd.waitall()
        assert mx.context.gpu_memory_info(1)[0] <= free - 4096
        mx.gpu(1).empty_cache()
        assert mx.context.gpu_memory_info(1) == (free, total)


def test_the_bulk_size_is_remembered():
    with engine.bulk(8):
        assert engine.set_bulk_size(3) == 8
    assert engine.set_bulk_size(0) == 0
    with pytest.raises(TypeError, match="must be an integer"):
        engine.set_bulk_size("many")


def test_assigning_default_ctx_sets_the_default_context():
    with mx.cpu(1):
        mx.Context.default_ctx = mx.cpu(2)
        assert mx.nd.ones(1).context is mx.Context.default_ctx is mx.cpu(2)
    assert mx.current_context() is mx.cpu(0)


@pytest.mark.parametrize(
    "path",
    [
        "gluon.block._flatten",
        "gluon.data.dataloader.ForkingPickler",
        "gluon.data.dataloader._as_in_context",
        "gluon.model_zoo.model_store._model_sha1",
        "gluon.utils._get_repo_file_url",
        "gluon.utils.replace_file",
        "image.image._get_interp_method",
        "metric.ndarray",
    ],
)
def test_a_private_name_that_gluons_toolkits_import_is_there(path):
    assert attrgetter(path)(mx) is not None
