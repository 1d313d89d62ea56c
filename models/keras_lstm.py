"""Writes a seeded Keras LSTM through tf2onnx, to the path on the command line."""

import sys

import keras

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((None, 12), name="input"),
        keras.layers.Bidirectional(keras.layers.LSTM(24, return_sequences=True)),
        keras.layers.LSTM(16),
        keras.layers.Dense(5, activation="softmax"),
    ]
)
model(keras.ops.zeros((1, 3, 12)))
model.export(sys.argv[1], format="onnx")
