enum { LINEAR, MISH, SWISH, LOGISTIC };  // the functions of yolocl/plan/activations.py. LINEAR applies the slope
