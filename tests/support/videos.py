"""Video files whose every sample is known, written with PyAV."""

import struct

import av
import numpy as np

BT709, BT601, BT2020, UNNAMED = 1, 6, 9, 2
LIMITED, FULL = 1, 2


def write_video(path, frames, codec="ffv1", format="yuv420p", matrix=BT601, range=LIMITED, **options):
    """Each frame is a list of planes. With the default codec nothing is lost."""
    height, width = frames[0][0].shape[:2]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=options)
        stream.height, stream.width, stream.pix_fmt = height, width, format
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, range
        for planes in frames:
            frame = av.VideoFrame(width, height, format)
            frame.colorspace, frame.color_range = matrix, range
            for plane, samples in zip(frame.planes, planes):
                rows = samples.reshape(len(samples), -1)
                plane.update(np.pad(rows, ((0, 0), (0, plane.line_size - rows.shape[1]))))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_bottom_up_avi(path, rgb):
    """Three uncompressed frames with their last row first, as machine-vision cameras write them. FFmpeg does not."""

    def chunk(name, *parts):
        return name + struct.pack("<I", sum(map(len, parts))) + b"".join(parts)

    height, width, _ = rgb.shape
    samples = rgb[::-1, :, ::-1].tobytes()
    main_header = struct.pack("<I12xI4xI4x2I16x", 40_000, 3, 1, width, height)
    stream_header = struct.pack("<4s4s12x2I4xI20x", b"vids", b"DIB ", 1, 25, 3)
    bitmap_header = struct.pack("<3I2H24x", 40, width, height, 1, 24)
    stream = chunk(b"LIST", b"strl", chunk(b"strh", stream_header), chunk(b"strf", bitmap_header))
    headers = chunk(b"LIST", b"hdrl", chunk(b"avih", main_header), stream)
    path.write_bytes(chunk(b"RIFF", b"AVI ", headers, chunk(b"LIST", b"movi", *[chunk(b"00db", samples)] * 3)))


def planes_of(rgb):
    """4:2:0 planes of about these colours."""
    red, green, blue = rgb.astype(float).transpose(2, 0, 1)
    luma = 0.3 * red + 0.59 * green + 0.11 * blue
    planes = 16 + 0.86 * luma, 128 + 0.49 * (blue - luma)[::2, ::2], 128 + 0.62 * (red - luma)[::2, ::2]
    return [plane.astype(np.uint8) for plane in planes]
