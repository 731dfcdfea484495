def count_ones(bits):
    return float(bits.sum())
