import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from npu_conformance import Graph
from reference_compiler.scheduling.dram_planning import Bank
from tests.reference_compiler.checking import exact, geometry

SHAPE = (1, 8, 8, 8)


def chain(layers, skip=False):
    g = Graph(seed=layers)
    x = first = g.input(SHAPE)
    for _ in range(layers):
        x = g.conv2d(x, 8)
    return g.case(g.add(x, first) if skip else x)


def test_a_chain_of_any_length_needs_two_buffers_and_a_skip_one_more():
    assert exact(chain(12), cascade=False).dram_used[0] == 2 * 512
    assert exact(chain(12, skip=True), cascade=False).dram_used[0] == 3 * 512


def test_what_does_not_fit_the_first_bank_goes_in_front_of_the_constants():
    program = exact(chain(2, skip=True), geometry(dram=150), cascade=False)
    assert program.dram_used[0] == 2 * 512
    assert program.constants_address == 512


def test_shared_weights_are_stored_once():
    def constants(shared):
        g = Graph(seed=1)
        weights = g.constant((32, 1, 1, 32), zero_point=0)
        x = g.conv2d(g.input((1, 2, 2, 32)), 32, weights=weights)
        other = weights if shared else g.constant((32, 1, 1, 32), zero_point=0)
        return len(exact(g.case(g.conv2d(x, 32, weights=other))).constants)

    assert constants(False) - constants(True) == 32 * 32


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 2), st.integers(0, 9)), max_size=30))
@settings(derandomize=True, deadline=None)
def test_a_buffer_gets_the_lowest_address_that_is_free_for_its_lifetime(buffers):
    bank, now, last_use = Bank(), 0, {}
    for size, pause, lifetime in buffers:
        now += pause
        taken = {byte for byte, last in last_use.items() if last >= now}
        lowest = next(start for start in itertools.count() if taken.isdisjoint(range(start, start + size)))
        assert bank.place(size, now, now + lifetime, limit=lowest + size - 1) is None
        assert bank.place(size, now, now + lifetime, limit=lowest + size) == lowest
        last_use |= dict.fromkeys(range(lowest, lowest + size), now + lifetime)
