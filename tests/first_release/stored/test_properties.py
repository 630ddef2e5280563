from hypothesis import given, settings

import slotsim


@settings(deadline=None, max_examples=20)
@given(slotsim.strategies.scenarios(model="mamba", config={"page_size": 1}))
def test_slots_are_conserved(scenario):
    slotsim.check(scenario)


TestSlots = slotsim.strategies.state_machine(model="swa").TestCase
