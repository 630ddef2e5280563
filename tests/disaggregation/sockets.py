"""A worker imports this from here, as it cannot from a test."""

import socket
from unittest import mock

from slotsim.sim.runner import execute


def run_without_sockets(case, engine):
    """The run, and how many sockets Python or ZeroMQ was asked for. None is really made."""
    with (
        mock.patch.object(socket, "socket", side_effect=OSError) as plain,
        mock.patch("zmq.Context.socket", side_effect=OSError) as zeromq,
    ):
        return execute(case, engine), plain.call_count + zeromq.call_count
