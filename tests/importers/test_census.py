"""A sample of `scripts/census`: a recipe for each way in which an importer reads one."""

import pytest
from census import comparator, write_photos
from recipes import LIBRARIES

import consistent_preproc as cp

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
SAMPLE = {
    "torchvision": ["r3d_18 KINETICS400_V1", "raft_small C_T_V1"],
    "timm": ["mobilenetv3_small_050.lamb_in1k"],
    "open_clip": ["ViT-B-32 openai"],
    "transformers": [
        "dinov3_vit.image_processing_dinov3_vit.DINOv3ViTImageProcessor",
        "efficientnet.image_processing_pil_efficientnet.EfficientNetImageProcessorPil",
        "glpn.image_processing_glpn.GLPNImageProcessor",
        "janus.image_processing_janus.JanusImageProcessor",
        "perceiver.image_processing_pil_perceiver.PerceiverImageProcessorPil",
        "pp_ocrv6_small_rec.image_processing_pp_ocrv6_small_rec.PPOCRV6SmallRecImageProcessor",
        "videomae.image_processing_videomae.VideoMAEImageProcessor",
    ],
    "mmpretrain": ["resnest/resnest50_32xb64_in1k.py", "blip/blip-base_8xb32_caption.py"],
    "mmdet": ["yolox/yolox_nano_8xb8-300e_coco.py", "glip/glip_atss_swin-t_a_fpn_dyhead_pretrain_obj365.py"],
    "mmseg": ["san/san-vit-b16_voc12aug-640x640.py"],
    "mmpose": [
        "body_2d_keypoint/topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192.py",
        "body_2d_keypoint/associative_embedding/coco/ae_hrnet-w32_8xb24-300e_coco-512x512.py",
    ],
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"))


@pytest.mark.parametrize(("library", "name"), [(library, name) for library in SAMPLE for name in SAMPLE[library]])
def test_a_recipe_is_exact(library, name, photos):
    assert name in LIBRARIES[library].names()
    assert comparator(LIBRARIES[library].recipe(name), photos) == ("exact", "")


def test_the_census_sees_a_wrong_import_and_a_library_that_did_not_run(photos):
    recipe = LIBRARIES["torchvision"].recipe("resnet18 IMAGENET1K_V1")
    assert (
        comparator(recipe._replace(imported=lambda: cp.preset("torchvision-imagenet", resize=257)), photos)[0]
        == "different"
    )
    assert comparator(recipe._replace(on_file=None), photos)[0] == "different"
