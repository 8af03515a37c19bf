from guards import after


@after("The counts agree")
def the_counts_are_the_papers(stored):
    assert all((abs(each.num_parameters / paper - 1) < 0.07 for each, paper in stored.values() if paper))


@after("Off-the-shelf sparse matrices")
def our_kernel_beats_scipys(latency):
    assert latency["bdlsparse", 95] > latency["scipy CSR", 95] > 1
    assert latency["bdlsparse", 95] > 1 / (1 - 0.956)


@after("The mark to aim for")
def pruned_resnets_gain_less(ratio):
    assert ratio["ResNet20", "bdlsparse", "pruned", 95] < ratio["ResNet20", "bdlsparse", "random", 95]


@after("Recorded: scaling at 89%")
def csr_breaks_even_and_time_scales(ratio, scaling):
    assert 0.7 < ratio["test set", "scipy CSR", "pruned", 83] < 1.2
    assert scaling.query("implementation.str.startswith('a tenth')")["speed_up"].between(8, 12).all()


@after("Even with no mask")
def a_mask_speeds_resnet_up_less(ratio, training):
    gain = training["speed_up"]
    assert 1.5 < gain["none", 0] < gain["pruned", 83] < gain["random", 83]
    assert gain["random", 83] < gain["random", 95] < ratio["SGD epoch", "bdlsparse", "random", 95]
