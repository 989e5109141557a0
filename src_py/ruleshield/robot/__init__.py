"""The velocity shield, without ROS: a function of its state, an event and the time.

To filter a stream of messages from rclpy or ``rosbags``, with times in nanoseconds::

    from ruleshield.robot.messages import Translator
    from ruleshield.robot.rules import shipped_rules
    from ruleshield.robot.settings import Topics, VelocitySettings
    from ruleshield.robot.shield import VelocityShield

    settings = VelocitySettings(Topics(command="/cmd_vel", scans=("/scan",)), report_only=True)
    translate, shield = Translator(settings), VelocityShield(settings, shipped_rules())
    for topic, message, time in stream:  # only ``translate.topics``, in the order of arrival
        decision = shield.step(translate(topic, message), time)

``time`` is on the clock of the sensors' stamps. Every command returns a ``Decision``; any other
event returns one only if it slows or stops the robot. Send ``Tick()`` when no message arrives, so
that timeouts fire. ``shield.around.sensors`` holds the scene, and ``shield.warnings`` the warnings
for the operator.

To learn, attach a ``Trail``. It attributes each failure to the commands that the base received::

    trail = Trail(shield)
    incident = trail.follow(event, time)  # after each step; an ``Incident`` at each failure
    rules = lessons.learn(rules, incidents, trail.safe)
    lessons.explained(rules, incidents)

A stuck or flapping switch is ignored, which is known 1 s after its release. To learn while
driving, pass each incident through a ``trail.IncidentQueue``.

To replay a node's run exactly, use its journal. The node's ``~/config`` topic has its settings and
each version of its rules. Each message on ``~/decisions`` lists the ``journal.Entry`` of all events
since the previous one; if it is ``decided``, the last of them produced that decision. Start with
``VelocityShield(settings, None)``, and for each entry call
``shield.step(journal.event_of(entry, ...), entry.time, entry.steady)``. A message is identified by
its topic and the ``journal.checksum`` of its event, and rules by ``rules.Rulebook(rules).version``.

Modules:
    events, decision: The shield's inputs and outputs. ``messages`` converts ROS messages.
    shield: The state machine.
    perception: Obstacles, free space, poses and sensor faults.
    limiter: The nearest allowed command, from ``trajectory_prediction`` and the rules, and from
        the limits in ``stopping_distance`` and ``contacts``.
    trail, lessons, learning: Credit assignment, rule learning and rule storage.
    sim: A MuJoCo test bed.
"""
