"""Random sequences of OpenCL calls against a model.

    OCL_ICD_VENDORS=$PWD/target/release/libquadrille_opencl.so python3 fuzz/calls.py FIRST COUNT

The model is an array for each buffer. Commands go to several queues, in order and out of order, and wait only for
the earlier ones that use the same memory. Some are held back by user events while their objects are released. Some
are invalid, and must be refused with the right code and change nothing.
"""

import os
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void scale(global uchar *a, uint by) { a[get_global_id(0)] = a[get_global_id(0)] * by + 1; }
kernel void add(global uchar *a, global const uchar *b) { a[get_global_id(0)] += b[get_global_id(0)]; }
"""
STEPS = 60
SUB_BUFFER_ALIGNMENT = 128
Code, Flags = cl.status_code, cl.mem_flags
Bytes = np.ndarray[Any, np.dtype[np.uint8]]


@dataclass
class Memory:
    """A buffer or sub-buffer. Those of one allocation share `last`, which holds the latest command on it."""

    buffer: cl.Buffer
    model: Bytes
    last: list[cl.Event] = field(default_factory=list)
    is_part: bool = False


class Sequence:
    def __init__(self, context: cl.Context, program: cl.Program, seed: int) -> None:
        self.random = random.Random(seed)
        self.context = context
        self.scale, self.add = cl.Kernel(program, "scale"), cl.Kernel(program, "add")
        self.queues = [self.new_queue() for _ in range(3)]
        self.memories: list[Memory] = []
        self.gates: list[cl.UserEvent] = []
        self.reads: list[tuple[cl.Event, Bytes, Bytes]] = []
        # pyopencl waits for a transfer when its event is dropped, and frees a host array with its buffer.
        self.kept: list[object] = []
        self.create()

    def new_queue(self) -> cl.CommandQueue:
        properties: Any = self.random.randrange(4)
        return cl.CommandQueue(self.context, properties=properties)

    def noise(self, size: int) -> Bytes:
        return np.frombuffer(self.random.randbytes(size), np.uint8).copy()

    def span(self, size: int) -> slice:
        start = self.random.choice([0, self.random.randrange(size)])
        return slice(start, self.random.choice([size, self.random.randint(start + 1, size)]))

    def enqueue(self, memories: list[Memory], command: Callable[..., cl.Event], *args: Any, **named: Any) -> cl.Event:
        after = [event for memory in memories for event in memory.last]
        if self.random.random() < 0.1:
            self.gates.append(cl.UserEvent(self.context))
            after.append(self.gates[-1])
        event = command(self.random.choice(self.queues), *args, wait_for=after, **named)
        self.kept.append(event)
        for memory in memories:
            memory.last[:] = [event]
        return event

    def refused(self, code: int, call: Callable[..., Any], *args: Any, **named: Any) -> None:
        try:
            call(*args, **named)
        except cl.Error as error:
            assert error.code == code, f"{error}, not {code}"
        else:
            raise AssertionError(f"{call.__name__} should give {code}")

    def pick(self) -> Memory:
        return self.random.choice(self.memories)

    def create(self) -> None:
        size = self.random.choice([1, 7, 64, 129, 515, 1024, 70_000])
        flags = self.random.choice([0, Flags.ALLOC_HOST_PTR, Flags.COPY_HOST_PTR, Flags.USE_HOST_PTR])
        if flags in (Flags.COPY_HOST_PTR, Flags.USE_HOST_PTR):
            model = self.noise(size)
            self.memories.append(Memory(cl.Buffer(self.context, flags, hostbuf=model.copy()), model))
        else:
            self.memories.append(Memory(cl.Buffer(self.context, flags, size), np.zeros(size, np.uint8)))

    def create_part(self) -> None:
        whole = self.pick()
        span = self.span(whole.model.size)
        start = span.start - span.start % self.random.choice([SUB_BUFFER_ALIGNMENT] * 3 + [1])
        arguments = (start, span.stop - start)
        if whole.is_part:
            self.refused(Code.INVALID_MEM_OBJECT, whole.buffer.get_sub_region, *arguments)
        elif start % SUB_BUFFER_ALIGNMENT:
            self.refused(Code.MISALIGNED_SUB_BUFFER_OFFSET, whole.buffer.get_sub_region, *arguments)
        else:
            part = whole.buffer.get_sub_region(*arguments)
            self.memories.append(Memory(part, whole.model[start : span.stop], whole.last, is_part=True))

    def release(self) -> None:
        if len(self.memories) > 1:
            memory = self.memories.pop(self.random.randrange(len(self.memories)))
            self.read_from(memory, slice(0, memory.model.size))
            # The host's array must outlive every use of the buffer.
            if memory.buffer.hostbuf is None:
                memory.buffer.release()
            else:
                self.kept.append(memory.buffer)

    def replace_queue(self) -> None:
        self.queues[self.random.randrange(len(self.queues))] = self.new_queue()

    def write(self) -> None:
        memory = self.pick()
        span = self.span(memory.model.size)
        memory.model[span] = data = self.noise(span.stop - span.start)
        self.enqueue([memory], cl.enqueue_copy, memory.buffer, data, dst_offset=span.start, is_blocking=False)

    def read_from(self, memory: Memory, span: slice) -> None:
        found = np.empty(span.stop - span.start, np.uint8)
        event = self.enqueue([memory], cl.enqueue_copy, found, memory.buffer, src_offset=span.start, is_blocking=False)
        self.reads.append((event, found, memory.model[span].copy()))

    def read(self) -> None:
        memory = self.pick()
        self.read_from(memory, self.span(memory.model.size))

    def read_past_the_end(self) -> None:
        memory = self.pick()
        span = self.span(memory.model.size)
        found = np.empty(memory.model.size - span.start + 1, np.uint8)
        self.refused(Code.INVALID_VALUE, cl.enqueue_copy, self.queues[0], found, memory.buffer, src_offset=span.start)

    def fill(self) -> None:
        memory, pattern = self.pick(), self.noise(1 << self.random.randrange(8))
        if count := memory.model.size // pattern.size:
            span = self.span(count)
            start, size = span.start * pattern.size, (span.stop - span.start) * pattern.size
            memory.model[start : start + size] = np.resize(pattern, size)
            self.enqueue([memory], cl.enqueue_fill_buffer, memory.buffer, pattern, start, size)

    def copy(self) -> None:
        target, source = self.pick(), self.pick()
        size = self.random.randint(1, min(target.model.size, source.model.size))
        to, start = (self.random.randint(0, memory.model.size - size) for memory in (target, source))
        buffers, named = (target.buffer, source.buffer), {"byte_count": size, "src_offset": start, "dst_offset": to}
        if np.shares_memory(target.model[to : to + size], source.model[start : start + size]):
            self.refused(Code.MEM_COPY_OVERLAP, cl.enqueue_copy, self.queues[0], *buffers, **named)
        else:
            target.model[to : to + size] = source.model[start : start + size]
            self.enqueue([target, source], cl.enqueue_copy, *buffers, **named)

    def write_rectangle(self) -> None:
        memory = self.pick()
        pitch = self.random.randint(1, min(memory.model.size, 40))
        rows, columns = self.span(memory.model.size // pitch), self.span(pitch)
        area = memory.model[: rows.stop * pitch].reshape(-1, pitch)[rows, columns]
        area[:] = data = self.noise(area.size).reshape(area.shape)
        place = {"buffer_origin": (columns.start, rows.start), "buffer_pitches": (pitch,), "host_origin": (0, 0)}
        self.enqueue(
            [memory], cl.enqueue_copy, memory.buffer, data, region=area.shape[::-1], is_blocking=False, **place
        )

    def launch(self) -> None:
        target, source = self.pick(), self.pick()
        span = self.span(min(target.model.size, source.model.size, 2000))
        geometry = ((span.stop - span.start,), None)
        if source is not target and np.shares_memory(target.model, source.model):
            by = self.random.randrange(4)
            target.model[span] = target.model[span] * np.uint8(by) + np.uint8(1)
            self.enqueue([target], self.scale, *geometry, target.buffer, np.uint32(by), global_offset=(span.start,))
        else:
            target.model[span] += source.model[span]
            self.enqueue(
                [target, source], self.add, *geometry, target.buffer, source.buffer, global_offset=(span.start,)
            )

    def launch_in_uneven_groups(self) -> None:
        buffer = self.pick().buffer
        self.refused(Code.INVALID_WORK_GROUP_SIZE, self.add, self.queues[0], (7,), (2,), buffer, buffer)

    def change_through_map(self) -> None:
        self.open_gates()
        memory, queue = self.pick(), self.random.choice(self.queues)
        span, flags = self.span(memory.model.size), cl.map_flags.READ | cl.map_flags.WRITE
        shape = (span.stop - span.start,)
        # pyopencl's annotations of this function do not match what it does.
        map_buffer: Any = cl.enqueue_map_buffer
        mapped, _ = map_buffer(queue, memory.buffer, flags, span.start, shape, np.uint8, wait_for=memory.last)
        assert np.array_equal(mapped, memory.model[span]), "a map shows the wrong bytes"
        memory.model[span] = mapped[:] = self.noise(mapped.size)
        memory.last[:] = [mapped.base.release(queue)]

    def synchronize(self) -> None:
        self.enqueue([self.pick()], self.random.choice([cl.enqueue_marker, cl.enqueue_barrier]))

    def open_gates(self) -> None:
        self.random.shuffle(self.gates)
        while self.gates:
            self.gates.pop().set_status(cl.command_execution_status.COMPLETE)

    def check_reads(self) -> None:
        self.open_gates()
        while self.reads:
            event, found, expected = self.reads.pop()
            event.wait()
            assert np.array_equal(found, expected), "a read gives the wrong bytes"

    def run(self) -> None:
        changes = [self.write, self.fill, self.copy, self.write_rectangle, self.launch, self.read]
        objects = [self.create, self.create_part, self.create_part, self.release, self.replace_queue]
        others = [self.change_through_map, self.synchronize, self.check_reads]
        mistakes = [self.read_past_the_end, self.launch_in_uneven_groups]
        try:
            for step in self.random.choices(2 * changes + objects + others + mistakes, k=STEPS):
                step()
            for memory in self.memories:
                self.read_from(memory, slice(0, memory.model.size))
            self.check_reads()
        finally:
            self.open_gates()


def main(first: int, count: int) -> None:
    os.environ["QUADRILLE_CACHE"] = "0"
    platform = next(platform for platform in cl.get_platforms() if platform.name == "Quadrille")
    context = cl.Context(platform.get_devices())
    for seed in range(first, first + count):
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)
        if seed == first or seed % 50 == 0:
            program = cl.Program(context, SOURCE).build()
        Sequence(context, program, seed).run()
    print(f"{count} sequences of {STEPS} steps agree with the model")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
