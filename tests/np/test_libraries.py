"""Real libraries give the same results for `plait.np` arrays as for NumPy's."""

import numpy
import pytest
from support import run_python

from plait import np

CALLS = {
    "from matplotlib.figure import Figure; axes = Figure().subplots()": """
        [line.get_ydata() for line in axes.boxplot(m)['medians']]
        axes.hist(m)[0]
    """,
    "import pandas as pd; frame = pd.DataFrame(m); gaps = pd.Series([1, None, 4])": """
        frame[v > 0]
        frame.iloc[v > 0]
        frame[0] * v.mean() + v
        [np.mean(gaps), np.std(gaps), np.argmax(gaps)]
        np.sqrt(gaps).dropna()
        np.where(gaps > 1, gaps, 0)
        frame.assign(z=v.mean())
        frame.mask(frame > 0, v.max())
        m - frame
        frame.apply(np.nanstd)
        frame.iloc[np.nanargmax(gaps)]
    """,
    "import xarray as xr; labelled = xr.DataArray(m, dims=('a', 'b'))": """
        (labelled * 2 + labelled.T).sum('a').values
        np.sin(labelled).isel(b=0).values
        labelled.mean().values
        labelled.mean('a').values
        labelled.rolling(a=3).mean().values
    """,
    "import einops": """
        einops.rearrange(m, '(a b) c -> b (c a)', a=2)
        einops.reduce(m, '(a b) c -> a c', 'mean', a=2)
    """,
    "from scipy import ndimage; out = np.zeros_like(m)": """
        ndimage.gaussian_filter(m, 1, output=out) + out
    """,
}


@pytest.mark.parametrize("setup", CALLS, ids=lambda setup: setup.split()[1].strip(";"))
def test_a_library(setup, rng):
    host = rng.normal(size=(8, 3))

    def results(module):
        names = {"np": module, "m": module.array(host), "v": module.arange(8.0) % 3 - 1}
        exec(setup, names)
        return [numpy.asarray(eval(line, names)) for line in CALLS[setup].strip().splitlines()]

    for found, expected in zip(results(np), results(numpy), strict=True):
        numpy.testing.assert_allclose(found, expected, 1e-12, 1e-12, strict=True)


ON_THE_ENGINE = """
import einops, numpy, sklearn  # einops comes before plait.np here, and after it above
from sklearn import cluster, decomposition, ensemble, linear_model, model_selection, naive_bayes
from sklearn import neighbors, pipeline, preprocessing, svm
from plait import np

host = numpy.random.default_rng(0).normal(size=(20, 3))
labels = (host[:, 0] > 0) * 1
x, y = np.array(host), np.array(labels)
forest = ensemble.RandomForestClassifier(9, bootstrap=False, random_state=np.random.RandomState(0))
assert forest.fit(x, y).score(x, y) == 1
sklearn.set_config(array_api_dispatch=True)
for function in (
    lambda x, y: einops.rearrange(x, "a b -> b a"),
    lambda x, y: preprocessing.StandardScaler().fit_transform(x),
    lambda x, y: naive_bayes.GaussianNB().fit(x, y).predict_proba(x),
    lambda x, y: decomposition.PCA(2).fit_transform(x),
    lambda x, y: linear_model.RidgeCV().fit(x, x[:, 0] ** 2).predict(x),
):
    found = function(x, y)
    assert isinstance(found, np.ndarray)
    numpy.testing.assert_allclose(found.asnumpy(), function(host, labels), 1e-9, strict=True)
for estimator in (  # whose compiled code reads only NumPy's arrays
    cluster.KMeans(2, random_state=0),
    ensemble.RandomForestClassifier(3, random_state=0),
    neighbors.KNeighborsClassifier(),
    model_selection.GridSearchCV(svm.SVC(), {"C": [1, 2]}, cv=2),
    pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVC()),
):
    found = estimator.fit(x, y).predict(x)
    numpy.testing.assert_array_equal(found, estimator.fit(host, labels).predict(host), strict=True)
print("agreed")
"""


def test_scikit_learn_and_einops_compute_on_our_arrays():
    assert run_python("-c", ON_THE_ENGINE, SCIPY_ARRAY_API="1").stdout == "agreed\n"
