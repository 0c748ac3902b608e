"""`find_differences`, which the upgrade tests use, reports every kind of data loss."""

from uuid import uuid4

import pytest

from tests.upgrade.recording import find_differences

OLD_A, OLD_B, NEW_A, NEW_B = (str(uuid4()) for _ in range(4))


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        ({"note": None}, {}),
        ({"items": [{"note": "a"}]}, {"items": [{"note": "b"}]}),
        ({"items": []}, None),
        ([1, 2], [1]),
        ([1], [1, 1]),
        ([1, 2], [2, 1]),
        (0.5, 0.501),
        (OLD_A, NEW_A),
    ],
    ids=["key", "value", "type", "lost item", "extra item", "order", "float", "id"],
)
def test_changed_data_is_reported(expected, actual):
    assert list(find_differences(expected, actual))


def test_added_fields_are_ignored():
    assert not list(find_differences([{"cost": 0.3}], [{"cost": 0.1 + 0.2, "added": 1}]))


def test_mapped_ids_must_correspond_one_to_one():
    assert not list(find_differences([OLD_A, OLD_B, OLD_A], [NEW_A, NEW_B, NEW_A], id_map={}))
    assert list(find_differences([OLD_A, OLD_A], [NEW_A, NEW_B], id_map={}))
    assert list(find_differences([OLD_A, OLD_B], [NEW_A, NEW_A], id_map={}))
