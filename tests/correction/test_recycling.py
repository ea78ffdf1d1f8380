import numpy as np
import torch

from unmurk.correction import recycling
from unmurk.correction.recycling import recycled

SHAPE = (301, 907)


def test_memory_is_used_again_only_when_every_view_is_gone():
    first = recycled(SHAPE, np.uint16)
    address = first.ctypes.data
    view = torch.from_numpy(first[5:, ::2].T)
    del first

    assert recycled(SHAPE, np.uint16).ctypes.data != address
    del view
    assert recycled(SHAPE, np.uint16).ctypes.data == address


def test_idle_memory_is_bounded():
    for rows in range(1000, 1040):
        recycled((rows, 10_000), np.uint8)
    assert 0 < sum(map(len, recycling._idle.values())) <= recycling._MOST_IDLE_BYTES
