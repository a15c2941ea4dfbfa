"""The maths of learning, as pure functions of one transition or batch."""
