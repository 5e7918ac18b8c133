"""Copies a capture device's packets to standard output as NUT, in a process of its own.

FFmpeg's V4L2 input blocks in an ioctl that no timeout interrupts, and the device stays busy until
that descriptor is closed. Only the end of the process releases it.

Usage: python device_relay.py TIMEOUT < the keyword arguments of av.open, as JSON
"""

import json
import signal
import sys
from fractions import Fraction
from typing import Any

import av


def _add_output_stream(output: Any, input_stream: Any) -> Any:
    codec = input_stream.codec_context
    if codec.name != "rawvideo":
        return output.add_stream_from_template(input_stream)
    # NUT stores a raw pixel format as a codec tag, which only the encoder sets.
    return output.add_stream(
        "rawvideo", width=codec.width, height=codec.height, pix_fmt=codec.pix_fmt
    )


def relay_packets(arguments: dict[str, Any], timeout: float) -> None:
    """SIGALRM ends the process if no packet arrives within ``timeout`` seconds."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, 2 * timeout)
    options = {"flush_packets": "1", "write_index": "0"}  # an index would grow without limit
    with av.open(**arguments) as device, av.open("pipe:1", "w", "nut", options) as output:
        input_stream = device.streams.video[0]
        output_stream = _add_output_stream(output, input_stream)
        for index, packet in enumerate(device.demux(input_stream)):
            if packet.size:
                # The reader stamps images on arrival, and the muxer rejects a driver's clock jumps.
                packet.stream, packet.time_base = output_stream, Fraction(1, 30)
                packet.pts = packet.dts = index
                signal.setitimer(signal.ITIMER_REAL, timeout)
                output.mux(packet)


if __name__ == "__main__":
    try:
        relay_packets(json.load(sys.stdin), float(sys.argv[1]))
    except (av.FFmpegError, ValueError, IndexError) as error:
        sys.exit(getattr(error, "strerror", None) or "this build of FFmpeg cannot read it")
