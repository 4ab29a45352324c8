"""What to use in place of the common names of Addons that gpud does not have."""

_NO_KERNELS = "Remove the call: there are no kernels to load or switch off."
_DECAY = (
    "Keras multiplies the decay by the learning rate, and Addons did not, so divide weight_decay "
    "by learning_rate. It is also no longer the first argument."
)
_F_SCORE = "without num_classes, which was the first argument. Labels must be [batch, classes]."

# By module and name. Several names that share a text are separated by spaces.
_ADVICE = {
    "optimizers": {
        "AdamW": f"Use keras.optimizers.AdamW. {_DECAY}",
        "SGDW": f"Use keras.optimizers.SGD(weight_decay=...). {_DECAY}",
        "extend_with_decoupled_weight_decay DecoupledWeightDecayExtension": (
            f"Keras's optimizers take weight_decay themselves. {_DECAY}"
        ),
        "LAMB": (
            "Use keras.optimizers.Lamb. Its epsilon is 1e-7, not 1e-6, its weight decay is not "
            "scaled by each layer's trust ratio, and it has no exclude_from_layer_adaptation."
        ),
        "LazyAdam": (
            "Use keras.optimizers.Adam, which updates every row of an embedding in each step, and "
            "not only those in the batch."
        ),
        "MovingAverage": (
            "Give a Keras optimizer use_ema=True, and ema_momentum for average_decay. It has no "
            "start_step or dynamic_decay, and fit() ends by replacing the weights with the average."
        ),
        "SWA": (
            "Keras has no equal-weight average. An optimizer's use_ema=True keeps an exponential "
            "one."
        ),
        "RectifiedAdam AdaBelief Yogi NovoGrad": (
            "Keras does not have this update rule. keras.optimizers.Adam is the nearest, and "
            "trains differently."
        ),
        "Lookahead": "Keras has nothing like it; the optimizer that it wrapped works alone.",
        "CyclicalLearningRate TriangularCyclicalLearningRate Triangular2CyclicalLearningRate "
        "ExponentialCyclicalLearningRate": (
            "keras.optimizers.schedules.CosineDecayRestarts also cycles, but falls along a cosine "
            "and jumps back, where Addons rose and fell in straight lines."
        ),
    },
    "losses": {
        "SigmoidFocalCrossEntropy sigmoid_focal_crossentropy": (
            "Use keras.losses.BinaryFocalCrossentropy(apply_class_balancing=True); without that "
            "argument it ignores alpha. It averages over the last axis and the batch, whereas "
            "Addons summed over the last axis and gave a loss for each sample."
        ),
        "TripletSemiHardLoss TripletHardLoss triplet_semihard_loss triplet_hard_loss": (
            "Keras has no triplet loss. keras.losses.Circle also takes labels and embeddings, but "
            "is another formula."
        ),
    },
    "metrics": {
        "F1Score": f"Use keras.metrics.F1Score, {_F_SCORE}",
        "FBetaScore": f"Use keras.metrics.FBetaScore, {_F_SCORE}",
        "RSquare": (
            "Use keras.metrics.R2Score. Its multioutput is called class_aggregation, with None for "
            "'raw_values' and 'variance_weighted_average' for 'variance_weighted'."
        ),
        "CohenKappa MatthewsCorrelationCoefficient": (
            "Keras does not have it. Compute it from a tf.math.confusion_matrix."
        ),
    },
    "layers": {
        "InstanceNormalization": (
            "Use keras.layers.GroupNormalization(groups=-1), with the same other arguments."
        ),
        "GroupNormalization": "Use keras.layers.GroupNormalization, with the same arguments.",
        "SpectralNormalization": "Use keras.layers.SpectralNormalization, with the same arguments.",
        "WeightNormalization": (
            "Keras does not have it. keras.layers.SpectralNormalization also wraps a layer, but "
            "fixes its kernel's largest singular value, and learns no scale."
        ),
        "MultiHeadAttention": (
            "Use keras.layers.MultiHeadAttention(num_heads, key_dim), where Addons took "
            "(head_size, num_heads). Call it with (query, value, key), not [query, key, value]. "
            "It adds biases to all three, so its weights differ."
        ),
        "StochasticDepth": (
            "Add keras.layers.Dropout(1 - survival_probability, noise_shape=[1] * rank) of the "
            "residual to the shortcut. It scales up in training, where Addons scaled down in "
            "inference."
        ),
        " ".join(f"Adaptive{kind}Pooling{n}D" for kind in ("Average", "Max") for n in (1, 2, 3)): (
            "Recent Keras has a layer of this name in keras.layers, with the same arguments."
        ),
        "Sparsemax": "Use keras.layers.Activation(tfa.activations.sparsemax), for the last axis.",
        "Snake": (
            "Call tfa.activations.snake in a layer of your own, with a weight for the frequency."
        ),
    },
    "callbacks": {
        "AverageModelCheckpoint": (
            "Put keras.callbacks.SwapEMAWeights(swap_on_epoch=True) before a ModelCheckpoint, and "
            "give the optimizer use_ema=True."
        ),
        "TQDMProgressBar": "Use fit(verbose=1), which draws Keras's own bar.",
    },
    "": {
        "register_all options": _NO_KERNELS,
        "types utils": "These were Addons' own annotations and helpers.",
    },
}

ADVICE = {
    f"{module}.{name}".lstrip("."): text
    for module, rows in _ADVICE.items()
    for names, text in rows.items()
    for name in names.split()
}
