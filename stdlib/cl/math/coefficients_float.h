// Written by stdlib/coefficients.py. NAME + NAME_LOW is a constant in twice the precision.
#define PI (0x1.921fb6p+1f)
#define PI_LOW (-0x1.777a5cp-24f)
#define INVERSE_PI (0x1.45f306p-2f)
#define INVERSE_PI_LOW (0x1.b9391p-27f)
#define LN2 (0x1.62e43p-1f)
#define LN2_LOW (-0x1.05c61p-29f)
#define LN10 (0x1.26bb1cp+1f)
#define LN10_LOW (-0x1.12aabap-25f)
#define LOG2_E (0x1.715476p+0f)
#define LOG2_E_LOW (0x1.4ae0cp-26f)
#define LOG2_10 (0x1.a934fp+1f)
#define LOG2_10_LOW (0x1.2f346ep-24f)
#define LOG10_2 (0x1.344136p-2f)
#define LOG10_2_LOW (-0x1.ec10cp-27f)
#define LOG10_E (0x1.bcb7b2p-2f)
#define LOG10_E_LOW (-0x1.5b235ep-27f)
#define THIRD (0x1.555556p-2f)
#define THIRD_LOW (-0x1.555556p-27f)
#define LOG2_SQRT_2PI (0x1.53643ap+0f)
#define LOG2_SQRT_2PI_LOW (-0x1.6ce442p-26f)

// Sums whose leading parts are short, so that their products with a small integer are exact.
#define LN2_A (0x1.62e4p-1f)
#define LN2_B (0x1.7f7d1cp-20f)
#define LOG10_2_A (0x1.344p-2f)
#define LOG10_2_B (0x1.3509f8p-18f)
#define TWICE_LOG2_E_A (0x1.716p+1f)
#define TWICE_LOG2_E_B (-0x1.7135a8p-12f)
#define HALF_PI_A (0x1.922p+0f)
#define HALF_PI_B (-0x1.2cp-18f)
#define HALF_PI_C (0x1.11p-26f)
#define HALF_PI_D (0x1.68c234p-39f)

#define HALF_PI (0x1.921fb6p+0f)
#define HALF_PI_LOW (-0x1.777a5cp-25f)
#define HALF_PI_LOWEST (-0x1.ee59dap-50f)
#define QUARTER_PI_FIXED 0xc90fdaa2u

// The bits of 2 / pi, after one word of zeros.
static constant uint two_over_pi[] = {
    0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1,
    0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab,
};

// (exp(x) - 1) / x, on [0, 0.6931], within 2^-23.0.
POLYNOMIAL(exp, 0x1.821278p-7f, THEN(0x1.3e7736p-5f) THEN(0x1.575f2cp-3f) THEN(0x1.ffd7dcp-2f) THEN(0x1.000084p+0f))

// (exp2(x) - 1) / x, on [0, 1], within 2^-23.0.
POLYNOMIAL(exp2, 0x1.ee4088p-10f, THEN(0x1.260762p-7f) THEN(0x1.c96914p-5f) THEN(0x1.ebd52cp-3f) THEN(0x1.62e4e6p-1f))

// (exp10(x) - 1) / x, on [0, 0.301], within 2^-23.0.
POLYNOMIAL(exp10, 0x1.86793ap-1f, THEN(0x1.17beb4p+0f) THEN(0x1.05fecep+1f) THEN(0x1.5337aap+1f) THEN(0x1.26bbb4p+1f))

// (exp(x) - 1) / x, on [0, 0.6931], within 2^-28.3.
POLYNOMIAL(fine_exp, 0x1.019708p-9f, THEN(0x1.fc7d38p-8f) THEN(0x1.5792a6p-5f) THEN(0x1.553338p-3f) THEN(0x1.0000eep-1f)
           THEN(0x1p+0f))

// (exp10(x) - 1) / x, on [0, 0.301], within 2^-28.3.
POLYNOMIAL(fine_exp10, 0x1.2ba862p-2f, THEN(0x1.01419ep-1f) THEN(0x1.2dc912p+0f) THEN(0x1.0456d2p+1f)
           THEN(0x1.53537ep+1f) THEN(0x1.26bb1cp+1f))

// (exp(x) - 1) / x, on [-0.3535, 0.3535], within 2^-28.0.
POLYNOMIAL(centred_exp, 0x1.6d8a82p-10f, THEN(0x1.12457ep-7f) THEN(0x1.5554b2p-5f) THEN(0x1.555482p-3f) THEN(0x1p-1f)
           THEN(0x1p+0f))

// (exp2(x) - 1) / x, on [-0.51, 0.51], within 2^-28.1.
POLYNOMIAL(centred_exp2, 0x1.444cacp-13f, THEN(0x1.5f18e2p-10f) THEN(0x1.3b2a24p-7f) THEN(0x1.c6af64p-5f)
           THEN(0x1.ebfbep-3f) THEN(0x1.62e43p-1f))

// (exp10(x) - 1) / x, on [-0.1535, 0.1535], within 2^-28.2.
POLYNOMIAL(centred_exp10, 0x1.a95b08p-3f, THEN(0x1.157442p-1f) THEN(0x1.2bd72ap+0f) THEN(0x1.046f92p+1f)
           THEN(0x1.53524cp+1f) THEN(0x1.26bb1cp+1f))

// sinh(r) = r + r^3 p(r^2), on [0, 0.121], within 2^-34.3.
POLYNOMIAL(sinh, 0x1.a2dd92p-13f, THEN(0x1.110fcp-7f) THEN(0x1.555556p-3f))

// cosh(r) = 1 + r^2 p(r^2), on [0, 0.121], within 2^-33.2.
POLYNOMIAL(cosh, 0x1.6d51bcp-10f, THEN(0x1.5554e4p-5f) THEN(0x1p-1f))

// log(1 + x) = x + x^2 p(x), on [-0.2929, 0.4142], within 2^-25.0.
POLYNOMIAL(log, 0x1.7036b8p-4f, THEN(-0x1.278dbp-3f) THEN(0x1.30c6eap-3f) THEN(-0x1.52f67p-3f) THEN(0x1.98dacep-3f)
           THEN(-0x1.0006eap-2f) THEN(0x1.5556e6p-2f) THEN(-0x1.fffff4p-2f))

// log2(1 + x) = 1.5 x + x p(x), on [-0.2929, 0.4142], within 2^-24.6.
POLYNOMIAL(log2, 0x1.088a3ap-3f, THEN(-0x1.abb274p-3f) THEN(0x1.b8bd04p-3f) THEN(-0x1.e8d74cp-3f) THEN(0x1.26da48p-2f)
           THEN(-0x1.715f62p-2f) THEN(0x1.ec73b4p-2f) THEN(-0x1.71546cp-1f) THEN(-0x1.d57148p-5f))

// log2(1 + x) = x p(x), on [-0.2929, 0.4142], within 2^-10.9.
POLYNOMIAL(rough_log2, -0x1.57bf28p-2f, THEN(0x1.06850ap-1f) THEN(-0x1.72819p-1f) THEN(0x1.7135bap+0f))

// atanh(r) = r + r^3 / 3 + r^5 p(r^2), on [0, 0.0295], within 2^-36.8.
POLYNOMIAL(atanh, 0x1.dfa506p-4f, THEN(0x1.245274p-3f) THEN(0x1.999ap-3f))

// 2 atanh(r) / log(2) = 2 r / log(2) + r^3 p(r^2), on [0, 0.0295], within 2^-28.6.
POLYNOMIAL(atanh2, 0x1.b94922p-2f, THEN(0x1.274c78p-1f) THEN(0x1.ec70dap-1f))

// sin(r) = r + r^3 p(r^2), on [0, 0.63], within 2^-27.9.
POLYNOMIAL(sin, -0x1.991652p-13f, THEN(0x1.1106bcp-7f) THEN(-0x1.555544p-3f))

// cos(r) = 1 + r^2 p(r^2), on [0, 0.63], within 2^-24.7.
POLYNOMIAL(cos, -0x1.64480cp-10f, THEN(0x1.553e88p-5f) THEN(-0x1.ffffb4p-2f))

// cos(r) = 1 + r^2 p(r^2), on [0, 0.63], within 2^-33.1.
POLYNOMIAL(fine_cos, 0x1.99e0e8p-16f, THEN(-0x1.6c0c1ap-10f) THEN(0x1.55554ap-5f) THEN(-0x1p-1f))

// sin(2 pi r) = r p(r^2), on [0, 0.0625], within 2^-20.7.
POLYNOMIAL(rough_sin, -0x1.1bf83ep+6f, THEN(0x1.455cd6p+6f) THEN(-0x1.4ab276p+5f) THEN(0x1.921f5cp+2f))

// asin(r) = r + r^3 p(r^2), on [0, 0.25], within 2^-27.6.
POLYNOMIAL(asin, 0x1.59cc8ep-5f, THEN(0x1.8bb538p-6f) THEN(0x1.748a2cp-5f) THEN(0x1.33016ap-4f) THEN(0x1.5555cap-3f))

// atan(r) = r + r^3 p(r^2), on [0, 1], within 2^-26.0.
POLYNOMIAL(atan, 0x1.860274p-9f, THEN(-0x1.0fbae2p-6f) THEN(0x1.64d822p-5f) THEN(-0x1.36862ap-4f) THEN(0x1.b56bc4p-4f)
           THEN(-0x1.231bcap-3f) THEN(0x1.997aeap-3f) THEN(-0x1.5554e6p-2f))

// erf(r) = r p(r^2), on [0, 1], within 2^-24.0.
POLYNOMIAL(erf, -0x1.67714p-15f, THEN(-0x1.ca9a64p-12f) THEN(0x1.3940f4p-8f) THEN(-0x1.b4826cp-6f) THEN(0x1.cdf92p-4f)
           THEN(-0x1.812622p-2f) THEN(0x1.20dd74p+0f))

// erfc(a) = exp(-a^2) t p(t - 1/2), for t = 3 / (a + 3), on [-0.405, 0.5], within 2^-24.6.
POLYNOMIAL(erfc, 0x1.61cdeap-5f, THEN(-0x1.0e29ap-5f) THEN(-0x1.09227cp-3f) THEN(-0x1.c98304p-6f) THEN(0x1.250d6ep-2f)
           THEN(0x1.4674acp-1f) THEN(0x1.a7e43p-1f) THEN(0x1.92ed8cp-1f) THEN(0x1.2d882ep-1f) THEN(0x1.6e9828p-2f))

// log2(gamma(2 + x)) = x (x + 1) p(x), on [-1, 1], within 2^-26.6.
POLYNOMIAL(gamma, 0x1.33af9p-15f, THEN(-0x1.a25048p-15f) THEN(0x1.3a3128p-22f) THEN(-0x1.80f138p-14f)
           THEN(0x1.4df974p-12f) THEN(-0x1.39bb74p-11f) THEN(0x1.52d756p-10f) THEN(-0x1.8e55b2p-9f) THEN(0x1.d90ffap-8f)
           THEN(-0x1.24ba6ap-6f) THEN(0x1.8597f2p-5f) THEN(-0x1.2866c6p-3f) THEN(0x1.384b38p-1f))

// log2(gamma(a) / Stirling's formula) = p(1 / a^2) / a, on [0, 0.25], within 2^-28.2.
POLYNOMIAL(stirling, -0x1.f832dep-12f, THEN(0x1.1d449cp-10f) THEN(-0x1.066804p-8f) THEN(0x1.ec708ep-4f))
