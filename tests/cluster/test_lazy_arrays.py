"""Dask and Zarr arrays, on this computer and on a cluster."""

import os
import pickle
from importlib import import_module

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unmurk


@pytest.fixture(scope="module")
def stack(hazy):
    """Twelve-bit pictures, of which only the first shows that they are not ten."""
    pictures = np.stack([hazy[:48, n : n + 64] for n in range(0, 60, 10)])
    deep = pictures.astype(np.uint16) * 4
    deep[0] *= 4
    return deep


@given(
    st.sampled_from([(6, 48, 64, 3), (2, 3, 48, 64, 3), (6, 48, 192), (288, 64, 3)]),
    st.data(),
)
def test_any_chunks_give_the_pixels_of_an_array(stack, shape, data):
    array = stack.reshape(shape)
    chunks = [data.draw(st.integers(-(-length // 3), length)) for length in shape]
    lazy = unmurk.dehaze(da.from_array(array, chunks))
    np.testing.assert_array_equal(lazy.compute(), unmurk.dehaze(array))


def test_an_array_of_unknown_size_is_refused(stack):
    lazy = da.from_array(stack)
    with pytest.raises(unmurk.UnmurkError, match="compute_chunk_sizes"):
        unmurk.dehaze(lazy[lazy[:, 0, 0, 0] > 0])


@pytest.mark.parametrize("chunks", [(1, 48, 64, 3), (4, 20, 30, 1)])
def test_zarr_is_read_lazily_and_each_chunk_once(stack, chunks, tmp_path):
    zarr, reads = pytest.importorskip("zarr"), []

    class Counting(zarr.storage.WrapperStore):
        async def get(self, key, *others, **named):
            reads.append(key)
            return await super().get(key, *others, **named)

    zarr.create_array(tmp_path / "in.zarr", data=stack, chunks=chunks)
    stored = zarr.open_array(Counting(zarr.storage.LocalStore(tmp_path / "in.zarr")))
    reads.clear()
    lazy = unmurk.dehaze(stored, white_level=4095)
    assert not reads
    lazy.to_zarr(tmp_path / "out.zarr")
    assert len(reads) == stored.nchunks
    result = zarr.open_array(tmp_path / "out.zarr")[:]
    np.testing.assert_array_equal(result, unmurk.dehaze(stack))


def test_the_white_level_is_found_once_for_many_slices(stack):
    reads = []
    watched = da.from_array(stack, (1, -1, -1, -1)).map_blocks(
        lambda block: reads.append(1) or block, meta=stack[:0]
    )
    lazy = unmurk.dehaze(watched)
    lazy[1].compute()
    reads.clear()
    np.testing.assert_array_equal(lazy[2].compute(), unmurk.dehaze(stack)[2])
    assert len(reads) == 1


def test_a_long_stack_carries_its_weights_once(own_weights):
    long = da.zeros((500, 8, 8, 3), dtype=np.uint16, chunks=(1, 8, 8, 3))
    graph = dict(unmurk.dehaze(long, weights=own_weights).dask)
    sent = sum(
        len(pickle.dumps(task)) for key, task in graph.items() if "unmurk" in str(key)
    )
    assert sent < 1.5 * own_weights.stat().st_size + 500 * 2000


@pytest.mark.parametrize("is_persisted", [False, True])
def test_a_cluster_gives_the_pixels_of_an_array(client, stack, is_persisted):
    lazy = da.from_array(stack, (4, 20, 30, 1))
    lazy = client.persist(lazy) if is_persisted else lazy
    np.testing.assert_array_equal(unmurk.dehaze(lazy).compute(), unmurk.dehaze(stack))
    assert unmurk.detect(lazy) == unmurk.detect(stack)


def test_a_cluster_restores_with_a_reference(client, stack, hazy, clean):
    lazy = unmurk.restore(da.from_array(stack[:2], 30), "haze", (hazy, clean), steps=1)
    expected = unmurk.restore(stack[:2], "haze", (hazy, clean), steps=1)
    np.testing.assert_allclose(lazy.compute(), expected, atol=16)


def test_workers_load_weights_that_they_do_not_have_once(client, stack, own_weights):
    def loads():
        return import_module("unmurk.engine.loading")._load.cache_info().misses

    long = np.concatenate([stack] * 4)
    expected = unmurk.dehaze(long, weights=own_weights)
    assert not np.array_equal(expected, unmurk.dehaze(long))
    lazy = unmurk.dehaze(da.from_array(long, (5, 48, 64, 3)), weights=own_weights)
    own_weights.unlink()
    before = client.run(loads)
    for _ in range(2):
        np.testing.assert_array_equal(lazy.compute(), expected)
    assert max(count - before[name] for name, count in client.run(loads).items()) == 1


def test_a_worker_runs_as_many_pictures_at_once_as_it_has_threads(client, stack):
    def width():
        unmurk.dehaze(da.from_array(stack)).compute(scheduler="synchronous")
        return import_module("unmurk.correction.workers").worker_count()

    assert client.submit(width).result() == 2


def test_a_worker_may_die_part_of_the_way(client, stack, tmp_path):
    def die_once(block):
        try:
            (tmp_path / "died").touch(exist_ok=False)
        except FileExistsError:
            return block
        os._exit(1)

    lazy = unmurk.dehaze(da.from_array(stack, 2 * (24,) + (-1, -1)))
    result = lazy.map_blocks(die_once, meta=stack[:0]).compute()
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(result, unmurk.dehaze(stack))
