// The math and geometric functions for float.

#define F float
#define S int
#define U uint
#define SINGLE 1
#include "math/all.h"
#include "math/quick.h"
