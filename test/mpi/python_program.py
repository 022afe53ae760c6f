"""An ordinary mpi4py program. It prints "ok" if every check holds, and otherwise aborts."""

import random
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.Get_rank(), world.Get_size()
left, right = (rank - 1) % size, (rank + 1) % size


def require(condition: bool, what: str) -> None:
    if not condition:
        print(f"rank {rank}: wrong result of {what}", flush=True)
        world.Abort(1)


def data_of(owner: int, length: int) -> bytes:
    return random.Random(owner + length).randbytes(length)


def pass_objects() -> None:
    """Each pickle is a new allocation, often at the address of one that was just freed."""
    for length in (0, 700, 300_000, 300_000, 2_500_000):
        got = world.sendrecv({"data": data_of(rank, length)}, right, source=left)
        require(got == {"data": data_of(left, length)}, "sendrecv")
    require(world.allgather(str(rank)) == [str(each) for each in range(size)], "allgather")


def reduce_buffers() -> None:
    sums = array("d", [rank + 1.0]) * 50_000
    world.Iallreduce(MPI.IN_PLACE, sums).Wait()
    require(sums == array("d", [size * (size + 1) / 2]) * 50_000, "Iallreduce")


def use_windows() -> None:
    memory = bytearray(100_000)
    window = MPI.Win.Create(memory, comm=world)
    sent = data_of(rank, len(memory))
    window.Fence()
    window.Put(sent, right)
    window.Fence()
    require(memory == data_of(left, len(memory)), "Put")
    window.Free()

    for code in "bhiq":  # Widths that a network's atomics have, and those that they lack.
        word, before = array(code, [0]), array(code, [-1])
        window = MPI.Win.Create(word, comm=world)
        window.Lock(0, MPI.LOCK_SHARED)
        window.Compare_and_swap(array(code, [rank + 1]), array(code, [0]), before, 0)
        window.Unlock(0)
        window.Free()
        require(world.allreduce(int(before[0] == 0)) == 1, "Compare_and_swap")


pass_objects()
reduce_buffers()
use_windows()
world.Barrier()
if rank == 0:
    print("ok")
