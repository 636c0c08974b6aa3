"""What a C kit holds, and what it must not."""

import shutil

import pytest
from helpers import GOLDEN, image
from PIL import Image
from videos import BT709, FULL, planes_of, write_video

import consistent_preproc as cp
from consistent_preproc.exporting import ckit

pytestmark = pytest.mark.usefixtures("without_4k_probes")

SECRETS = b"OWNER-NAME", b"SERIAL-12345", b"MOTION-PHOTO", b"ward-7", b"jane-doe"


def files_of(kit):
    return {path.relative_to(kit).as_posix(): path.read_bytes() for path in kit.rglob("*") if path.is_file()}


def recorded(folder, seed):
    """Two photos and a video's frame, with names and metadata that are nobody else's business."""
    (photos := folder / "val/ward-7").mkdir(parents=True)
    exif = Image.Exif()
    exif[0x013B], exif.get_ifd(0x8769)[0xA431] = "OWNER-NAME", "SERIAL-12345"
    paths = [photos / "jane-doe-1.jpg", photos / "jane-doe-2.jpg"]
    for number, path in enumerate(paths):
        Image.fromarray(image(61, 83, seed=seed + number)).save(path, exif=exif)
        path.write_bytes(path.read_bytes() + b"MOTION-PHOTO")
    video = write_video(photos / "jane-doe.mkv", [planes_of(image(36, 50, seed=seed))], matrix=BT709, range=FULL)
    pre, model = cp.load(GOLDEN / "tiny-classifier"), GOLDEN / "tiny-classifier/model.onnx"
    tensors = [*map(pre, paths), *map(pre, cp.video_frames(video))]
    return cp.make_golden(pre, folder / "bundle", images=[*paths, video], model=model), tensors


def test_a_kit_holds_the_users_pictures_only_on_request_and_never_their_names(tmp_path):
    (bundle, tensors), (other, _) = recorded(tmp_path / "one", 10), recorded(tmp_path / "other", 20)
    plain = files_of(cp.export_c(bundle, tmp_path / "plain"))
    others = files_of(cp.export_c(other, tmp_path / "other-kit"))
    ours, theirs = ((folder / "manifest.sha256").read_bytes()[:64] for folder in (bundle, other))
    others["golden_cases.h"] = others["golden_cases.h"].replace(theirs, ours)
    assert plain == others, "but for the bundle's hash, no byte may depend on the pictures"
    cases = plain["golden_cases.h"].decode()
    assert cases.count('"like-yours-') == 2 and "-rgb-61x83" in cases and "-nv12-bt709-full-36x50" in cases

    full = files_of(cp.export_c(bundle, tmp_path / "full", with_images=True))
    inputs = {f"cases/your-image-{number}.tensor": tensor.tobytes() for number, tensor in enumerate(tensors, 1)}
    assert set(full) - set(plain) == {*inputs, *(name.replace("tensor", "output-0") for name in inputs)}
    assert sorted(full[name] for name in inputs) == sorted(inputs.values())
    everything = b"".join(name.encode() + content for kit in (plain, full) for name, content in kit.items())
    assert [secret for secret in (*SECRETS, bytes(tmp_path)) if secret in everything] == []


def test_images_are_refused_where_no_model_needs_them(tmp_path):
    with pytest.raises(cp.InputError, match="only those need --with-images"):
        cp.export_c(GOLDEN / "pillow.box", tmp_path / "kit", with_images=True)


def test_a_checkout_with_crlf_gives_the_same_kit(tmp_path, monkeypatch):
    expected = files_of(cp.export_c(GOLDEN / "pillow.box", tmp_path / "lf", cuda=True))
    monkeypatch.setattr(ckit, "SOURCES", shutil.copytree(ckit.SOURCES, tmp_path / "csrc"))
    for name, content in files_of(ckit.SOURCES).items():
        (ckit.SOURCES / name).write_bytes(content.replace(b"\n", b"\r\n"))
    assert files_of(cp.export_c(GOLDEN / "pillow.box", tmp_path / "crlf", cuda=True)) == expected
