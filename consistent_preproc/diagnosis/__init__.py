"""What a black box does to an image, worked out from its tensors.

If the expected spec gives every byte, on the sizes that a bundle would have too, that is the answer. Otherwise:
1. Layout: the one in which neighbouring pixels are alike.
2. Placement: marker images have a random curve along each axis. Correlating a tensor's row and column means with them
   shows which part of the source it holds, whatever the kernel and normalisation. Plain rows and columns are padding.
3. Levels: black and white areas give each channel's scale, which turns the tensor back into bytes.
4. Steps: a size rule and a crop or padding are fitted to the placements. Then the kernel, each rounding rule and each
   length are changed one at a time, until every pixel is equal. A float resize leaves no bytes to read back, so each
   build of its kernel is tried on the tensors themselves, at each place in the formula.
5. Other fits: for each known mistake that fits as well, a source size is found that tells the two apart, and the
   candidate is asked.
6. Table: the formula, mean and std that give all 256 values of each channel, bit for bit.
7. Decoding: JPEGs, and the probes of each kind of file.
8. Proof: 18 further images of up to 5 megapixels, and then the search, which `--seed`, `--cases` and `--containers`
   steer.

Where the evidence allows several answers, the expected one is kept. From files there is no second round, so step 5
covers only the known mistakes of the expected spec.
"""

from .conclusion import Diagnosis
from .diagnosing import diagnose, diagnose_recorded, write_probes

__all__ = ["Diagnosis", "diagnose", "diagnose_recorded", "write_probes"]
