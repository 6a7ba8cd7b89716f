"""`base`: no adapter. Whatever the task itself trains, such as a temperature, still trains."""

from geoaft.methods.method import Method


class Unadapted(Method):
    pass
