// The functions of a float type F, whose bits fit the integers S and U.

#include "../common.h"

#include "format.h"
#if SINGLE
#include "coefficients_float.h"
#else
#include "coefficients_double.h"
#endif
#include "pair.h"

#include "exact.h"
#include "remainder.h"
#include "root.h"
#include "exponential.h"
#include "logarithm.h"
#include "power.h"
#include "trigonometric.h"
#include "inverse_trigonometric.h"
#include "error_and_gamma.h"
#include "geometric.h"
