import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from unpatch import Box, Region

BOXES = st.builds(Box.sized, st.integers(-5, 20), st.integers(-5, 20), st.integers(1, 15), st.integers(1, 15))


def pixels(box):
    return {(x, y) for x in range(box.left, box.right) for y in range(box.top, box.bottom)}


@given(BOXES, BOXES)
def test_boxes_behave_as_their_sets_of_pixels(one, other):
    assert one.intersection(other).area == len(pixels(one) & pixels(other))
    assert pixels(one.union(other)) >= pixels(one) | pixels(other)
    assert pixels(one.within(other)) == {(x - other.left, y - other.top) for x, y in pixels(one)}
    assert np.ones((40, 40))[one.slices].size == sum(min(point) >= 0 for point in pixels(one))


def test_a_regions_box_is_still_a_tuple():
    box = Region((1, 2, 4, 8), score=1).box
    assert (box, box.height) == ((1, 2, 4, 8), 6)
