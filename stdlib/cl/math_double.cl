// The math and geometric functions for double.

#define F double
#define S long
#define U ulong
#define SINGLE 0
#include "math/all.h"
