"""Convert the recorder's receive times to the robot's clock. All times are in nanoseconds.

There are three modes:

- ``received``: the two clocks are the same.
- ``stamps``: time follows the first sensor's stamps, and other messages are interpolated.
- ``restamp``: every stamp is replaced by its receive time.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from statistics import median

from ruleshield.bags.replay.steps import ReplayStep
from ruleshield.robot.events import SECOND, Command, Event, Odometry, Reading, Tick, Transforms

ReceivedEvent = tuple[int, Event]  # receive time, event
ClockSample = tuple[int, int]  # receive time, stamp
_TimedEvent = tuple[int, int, Event]  # time on the robot's clock, receive time, event

# A median latency outside this range means that the two clocks differ.
_MIN_LATENCY = -0.1 * SECOND
_MAX_LATENCY = 0.35 * SECOND
_MAX_PENDING_EVENTS = 5000  # while waiting for the next stamp
_TICK_PERIOD = SECOND // 10

_make_step = partial(tuple.__new__, ReplayStep)  # much faster than ReplayStep(...)


def choose_clock(samples: Mapping[str, Sequence[ClockSample]]) -> tuple[str, str]:
    """Return the clock mode and the reason for it, which is "" for ``received``.

    Args:
        samples: Samples by topic name, starting with the first sensor.
    """
    for topic, topic_samples in samples.items():
        stamps = {stamp for _, stamp in topic_samples}
        if len(topic_samples) > 1 and len(stamps) == 1:
            return "restamp", f"the stamps of {topic} are constant, so receive times are used"
    sensor_topic, *other_topics = samples
    sensor_samples = samples[sensor_topic]
    for topic in other_topics:
        if _estimate_skew(sensor_samples, samples[topic]) > SECOND:
            reason = f"{sensor_topic} and {topic} are stamped by different clocks"
            return "restamp", f"{reason}, so receive times are used"
    latency = median(receive_time - stamp for receive_time, stamp in sensor_samples)
    if _MIN_LATENCY <= latency <= _MAX_LATENCY:
        return "received", ""
    lag = f"{abs(latency) / SECOND:,.1f} s {'behind' if latency > 0 else 'ahead of'}"
    return "stamps", f"time follows the stamps of {sensor_topic}, which are {lag} the receive times"


def assign_timestamps(
    events: Iterable[ReceivedEvent], clock: str, sensor_topic: str, timeout_seconds: float
) -> Iterator[ReplayStep]:
    """Yield a step for each event, with ticks in gaps so that the shield's timeouts fire.

    Args:
        events: In order of receive time.
        clock: ``received``, ``stamps`` or ``restamp``.
        sensor_topic: The topic whose stamps the mode ``stamps`` follows.
        timeout_seconds: The shield's longest timeout. Later ticks in a gap are omitted.
    """
    if clock == "stamps":
        timed_events = _interpolate_stamps(events, sensor_topic)
    elif clock == "restamp":
        timed_events = ((time, time, _replace_stamps(event, time)) for time, event in events)
    else:
        timed_events = ((time, time, event) for time, event in events)
    last_time = None
    last_receive_time = 0
    for time, receive_time, event in timed_events:
        if last_time is not None and time - last_time > 2 * _TICK_PERIOD:
            timeout_time = last_time + round(timeout_seconds * SECOND)
            end_time = min(time, timeout_time + 2 * _TICK_PERIOD)
            for tick_time in range(last_time + _TICK_PERIOD, end_time, _TICK_PERIOD):
                fraction = (tick_time - last_time) / (time - last_time)
                receive_offset = int(fraction * (receive_time - last_receive_time))
                yield ReplayStep(Tick(), tick_time, tick_time, last_receive_time + receive_offset)
        last_time, last_receive_time = time, receive_time
        yield _make_step((event, time, time, receive_time, None))


def _estimate_skew(reference: Sequence[ClockSample], other: Sequence[ClockSample]) -> float:
    """Compare the stamps of the two samples whose receive times are closest."""
    receive_gap, stamp_gap = min(
        (abs(reference_time - other_time), abs(reference_stamp - other_stamp))
        for reference_time, reference_stamp in reference
        for other_time, other_stamp in other
    )
    (first_time, first_stamp), (last_time, last_stamp) = reference[0], reference[-1]
    clock_rate = (last_stamp - first_stamp) / max(last_time - first_time, 1)
    return stamp_gap - receive_gap * max(clock_rate, 1.0)


def _interpolate_stamps(
    events: Iterable[ReceivedEvent], sensor_topic: str
) -> Iterator[_TimedEvent]:
    pending: list[ReceivedEvent] = []
    origin = (0, 0)  # the first sample since the clock was last set back
    latest = (0, 0)
    for receive_time, event in events:
        latest_stamp = latest[1]
        is_sensor_reading = isinstance(event, Reading) and event.topic == sensor_topic
        if is_sensor_reading and (stamp := event.stamp) != latest_stamp:  # type: ignore[union-attr]
            sample = receive_time, stamp
            if latest_stamp and stamp > latest_stamp:
                yield from _convert_times(pending, latest, _compute_rate(latest, sample))
            else:  # the first stamp, or a clock that was set back
                reference = latest if latest_stamp else sample
                yield from _convert_times(pending, reference, _compute_rate(origin, latest))
                origin = sample
            yield stamp, receive_time, event
            pending, latest = [], sample
        else:
            pending.append((receive_time, event))
            if latest_stamp and len(pending) > _MAX_PENDING_EVENTS:
                yield from _convert_times(pending, latest, _compute_rate(origin, latest))
                pending = []
    yield from _convert_times(pending, latest, _compute_rate(origin, latest))


def _compute_rate(earlier: ClockSample, later: ClockSample) -> float:
    """Return the rate of the robot's clock relative to the recorder's."""
    receive_interval = later[0] - earlier[0]
    return (later[1] - earlier[1]) / receive_interval if receive_interval > 0 else 1.0


def _convert_times(
    events: list[ReceivedEvent], reference: ClockSample, rate: float
) -> list[_TimedEvent]:
    """Map receive times to the robot's clock, by the line through ``reference``."""
    reference_time, reference_stamp = reference
    return [
        (reference_stamp + int((receive_time - reference_time) * rate), receive_time, event)
        for receive_time, event in events
    ]


def _replace_stamps(event: Event, time: int) -> Event:
    if isinstance(event, Command):
        return Command(*event)  # drops the stamp of a StampedCommand
    if isinstance(event, Transforms):
        return event._replace(links=tuple(link._replace(stamp=time) for link in event.links))
    return event._replace(stamp=time) if isinstance(event, Reading | Odometry) else event
