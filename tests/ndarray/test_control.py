import pytest
from checks import assert_holds, raises
from plait.nd import contrib

from plait import nd


@pytest.mark.parametrize("nothing", [None, []])
def test_a_body_may_have_no_output(nothing):
    outputs, total = contrib.foreach(
        lambda x, total: (nothing, total + x), nd.arange(4), nd.ones(1)
    )
    assert outputs == []
    assert_holds(total, [7])


def test_while_loop_pads_its_outputs_and_stops_at_the_limit():
    def count(limit):
        return contrib.while_loop(lambda n: n < 3, lambda n: (n, n + 1), nd.ones(1), limit)

    for limit, outputs, last in [(4, [[1], [2], [0], [0]], [3]), (1, [[1]], [2])]:
        assert_holds(count(limit)[0], outputs)
        assert_holds(count(limit)[1], last)
    assert count(0)[0] == []


@pytest.mark.parametrize(
    ("refused", "builtin", "fragment"),
    [
        (lambda x: contrib.foreach(None, [x, x[1:]], []), ValueError, "[(3,), (2,)]"),
        (lambda x: contrib.foreach(None, x[:0], []), ValueError, "above 0"),
        (lambda x: contrib.foreach(None, [1], []), TypeError, "data must be an array"),
        (lambda x: contrib.foreach(lambda x, _: x, x, []), TypeError, "two things"),
        (lambda x: contrib.foreach(lambda x, s: (s, [x]), x, []), ValueError, "same number"),
        (lambda x: contrib.while_loop(None, None, x), TypeError, "max_iterations"),
        (lambda x: contrib.while_loop(len, lambda x: (x, []), x, 2), ValueError, "0 variables"),
    ],
)
def test_refusals_name_the_cause(refused, builtin, fragment):
    with raises(builtin, fragment):
        refused(nd.ones(3))


def test_data_and_outputs_may_be_nested():
    data = [nd.arange(2), (nd.ones((2, 3)),)]
    ([scaled], first), _ = contrib.foreach(lambda x, _: ([[x[0] * x[1][0]], x[0]], []), data, [])
    assert_holds(scaled, [[0, 0, 0], [1, 1, 1]])
    assert_holds(first, [[0], [1]])
