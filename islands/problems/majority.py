"""MAJORITY: each of the integers 1 to `size` must occur, and no less often than its negative."""

from islands.problems.order import Order


class Majority(Order):
    """The problem "majority", which counts occurrences where "order" compares positions."""

    compares_order = False
