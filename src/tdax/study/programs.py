"""Finds the program for each kind of agent in a study."""

import collections
import itertools
import math

import jax

from tdax.core import tracing
from tdax.core.agent import Agent
from tdax.run.crowd import CrowdProgram
from tdax.run.fingerprint import Digest
from tdax.run.hosted_program import HostedProgram
from tdax.run.layout import Layout, cpu_lanes, suits_a_crowd
from tdax.run.program import ROOM, Program, structure_of
from tdax.run.protocol import Protocol, Recording
from tdax.study.jobs import Job
from tdax.study.workers import worker_devices

_ROW_BYTES = 16 * ROOM  # What a call gives back for each lane, often more than its state.
# Programs with none of a user's code in them, since that may change while its identity does not.
_recent: collections.deque[tuple[object, Program, Digest]] = collections.deque(maxlen=64)


def make_jobs(
    agents: list[Agent], protocol: Protocol, seeds: int, lanes: int | None, plain_xla: bool
) -> list[Job]:
    """A job for each agent. Those that differ only in traced settings share a program."""
    structures: list[object] = []
    kinds = []
    for structure in map(structure_of, agents):
        if structure not in structures:
            structures.append(structure)
        kinds.append(structures.index(structure))
    programs = []
    with tracing.afresh(not all(_all_built_in(agent, protocol.recording) for agent in agents)):
        for kind in range(len(structures)):
            agent, runs = agents[kinds.index(kind)], kinds.count(kind) * seeds
            layout = _layout(agent, protocol.recording, runs, lanes)._replace(plain=plain_xla)
            if not (layout.batched or layout.plain) and suits_a_crowd(agent, protocol):
                layout = Layout(crowd=True)
            program, digest = _program(agent, layout, protocol.recording)
            if not digest.complete:  # Programs that differ only in a callback look alike.
                digest = digest._replace(text=f"{digest.text} {kind}")
            programs.append((program, digest))
    return [
        Job.of(*programs[kind], agent, protocol) for kind, agent in zip(kinds, agents, strict=True)
    ]


def _layout(agent: Agent, recording: Recording, runs: int, lanes: int | None) -> Layout:
    devices = worker_devices(recording.timed)
    batched = lanes is not None or devices[0].platform != "cpu"
    if recording.timed:
        return Layout(1, batched)
    if lanes is not None or not batched:
        return Layout(lanes or cpu_lanes(agent), batched)
    room = (devices[0].memory_stats() or {}).get("bytes_limit", 2**32) // 4
    most = max(1, room // (_program(agent, Layout(1, True), recording)[0].run_bytes + _ROW_BYTES))
    blocks = len(devices) * math.ceil(runs / len(devices) / most)
    return Layout(math.ceil(runs / blocks), True)  # Equal, since an idle lane costs as much as any.


def _program(agent: Agent, layout: Layout, recording: Recording) -> tuple[Program, Digest]:
    key = structure_of(agent), layout, recording, jax.config.read("jax_enable_x64")
    for known, program, digest in _recent:
        if known == key:
            return program, digest
    kind = HostedProgram if agent.problem.hosted else CrowdProgram if layout.crowd else Program
    program, devices = kind(agent, layout, recording), worker_devices(recording.timed)
    # Now, so that what runs later is the code that the digest describes.
    for device, name in itertools.product(set(devices), program.functions):
        program.lowering(name, device)
    digest = program.digest(devices[0])
    if _all_built_in(agent, recording):
        _recent.append((key, program, digest))
    return program, digest


def _all_built_in(agent: Agent, recording: Recording) -> bool:
    return agent.built_in and agent.problem.built_in and not recording.metrics
