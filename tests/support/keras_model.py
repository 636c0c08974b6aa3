"""Writes .tflite files of a small Keras model that normalises by itself, in the environment "tensorflow".

keras_model.py PHOTOS
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

layers, rng = tf.keras.layers, np.random.default_rng(0)
photos = [Image.open(path).convert("RGB") for path in sorted(Path(sys.argv[1]).iterdir())] * 10
corners = [(*rng.uniform(0, 0.4, 2) * photo.size, *rng.uniform(0.6, 1, 2) * photo.size) for photo in photos]
pixels = np.array([photo.resize((32, 32), box=box) for photo, box in zip(photos, corners)], np.float32)


def converter_of(seed):
    tf.keras.utils.set_random_seed(seed)
    convolutions = [layers.Conv2D(count, 3, 2, activation="relu") for count in (8, 16)]
    front, head = [tf.keras.Input((32, 32, 3)), layers.Rescaling(1 / 127.5, -1)], layers.Dense(10, activation="softmax")
    model = tf.keras.Sequential([*front, *convolutions, layers.GlobalAveragePooling2D(), head])
    model.compile(tf.keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    model.fit(pixels, np.arange(len(pixels)) % 10, batch_size=100, epochs=40, verbose=0)
    return tf.lite.TFLiteConverter.from_keras_model(model)


Path("other.tflite").write_bytes(converter_of(1).convert())
converter = converter_of(0)
Path("float.tflite").write_bytes(converter.convert())
converter.optimizations, converter.inference_input_type = [tf.lite.Optimize.DEFAULT], tf.uint8
converter.representative_dataset = lambda: ([image[None]] for image in pixels)
converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
Path("uint8.tflite").write_bytes(converter.convert())
