"""Decodes the packets of a video file or a bag, and accounts for every packet that yields no picture."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

import av

_MAX_DECODER_DELAY = 32  # In packets. H.264 and H.265 reorder at most 16 frames.


def decode_packets[Item](
    codec: av.VideoCodecContext, packets: Iterable[tuple[av.Packet, int, Item | None]]
) -> Iterator[tuple[Item, av.VideoFrame | None]]:
    """Yield each packet's item with its frame, or with None if it is undecodable, in presentation order.

    `packets` holds (packet, presentation time, item) in decoding order. A packet whose item is None is only a reference
    for others. Frames take the items in order of time, so containers that store decoding times (AVI) work too.
    """
    waiting: list[tuple[int, int, Item]] = []  # A heap of (time, packet index, item).
    is_decoded: dict[int, bool] = {}  # By the packet index of each entry in `waiting`.
    frames: deque[av.VideoFrame] = deque()

    def decode_packet(packet: av.Packet | None) -> None:
        with suppress(av.FFmpegError):
            for frame in codec.decode(packet):
                if frame.pts is not None and is_decoded.get(frame.pts) is False:
                    is_decoded[frame.pts] = True
                    frames.append(frame)

    def pop_resolved(min_pending_index: float) -> Iterator[tuple[Item, av.VideoFrame | None]]:
        while waiting and (is_decoded[waiting[0][1]] or waiting[0][1] < min_pending_index):
            _, index, item = heapq.heappop(waiting)
            yield item, frames.popleft() if is_decoded.pop(index) else None

    for index, (packet, time, item) in enumerate(packets):
        if item is not None:
            heapq.heappush(waiting, (time, index, item))
            is_decoded[index] = False
        packet.pts = index  # The decoder copies it to the frame.
        packet.dts = None
        if packet.size:  # An empty packet would flush the decoder.
            decode_packet(packet)
        yield from pop_resolved(index - _MAX_DECODER_DELAY)
    decode_packet(None)
    yield from pop_resolved(float("inf"))
