// Written by stdlib/coefficients.py. NAME + NAME_LOW is a constant in twice the precision.
#define PI (0x1.921fb54442d18p+1)
#define PI_LOW (0x1.1a62633145c07p-53)
#define INVERSE_PI (0x1.45f306dc9c883p-2)
#define INVERSE_PI_LOW (-0x1.6b01ec5417056p-56)
#define LN2 (0x1.62e42fefa39efp-1)
#define LN2_LOW (0x1.abc9e3b39803fp-56)
#define LN10 (0x1.26bb1bbb55516p+1)
#define LN10_LOW (-0x1.f48ad494ea3e9p-53)
#define LOG2_E (0x1.71547652b82fep+0)
#define LOG2_E_LOW (0x1.777d0ffda0d24p-56)
#define LOG2_10 (0x1.a934f0979a371p+1)
#define LOG2_10_LOW (0x1.7f2495fb7fa6dp-53)
#define LOG10_2 (0x1.34413509f79ffp-2)
#define LOG10_2_LOW (-0x1.9dc1da994fd21p-59)
#define LOG10_E (0x1.bcb7b1526e50ep-2)
#define LOG10_E_LOW (0x1.95355baaafad3p-57)
#define THIRD (0x1.5555555555555p-2)
#define THIRD_LOW (0x1.5555555555555p-56)
#define LOG2_SQRT_2PI (0x1.536439a4c6efcp+0)
#define LOG2_SQRT_2PI_LOW (-0x1.49e49a361efebp-54)

// Sums whose leading parts are short, so that their products with a small integer are exact.
#define LN2_A (0x1.62e42fefa4p-1)
#define LN2_B (-0x1.8432a1b0e2634p-43)
#define LOG10_2_A (0x1.34413509f8p-2)
#define LOG10_2_B (-0x1.80433b83b532ap-44)

#define HALF_PI (0x1.921fb54442d18p+0)
#define HALF_PI_LOW (0x1.1a62633145c07p-54)
#define HALF_PI_LOWEST (-0x1.f1976b7ed8fbcp-110)
#define QUARTER_PI_FIXED 0xc90fdaa22168c234u

// The bits of 2 / pi, after one word of zeros.
static constant ulong two_over_pi[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

// sinh(r) = r + r^3 p(r^2), on [0, 0.121], within 2^-58.8.
POLYNOMIAL(sinh, 0x1.af3a306392ed7p-26, THEN(0x1.71de0d0985b3ep-19) THEN(0x1.a01a01a7eeb57p-13)
           THEN(0x1.111111111097cp-7) THEN(0x1.5555555555556p-3))

// cosh(r) = 1 + r^2 p(r^2), on [0, 0.121], within 2^-65.6.
POLYNOMIAL(cosh, 0x1.1f80336041ebap-29, THEN(0x1.27e4d3880bd35p-22) THEN(0x1.a01a01aa20178p-16)
           THEN(0x1.6c16c16c159e5p-10) THEN(0x1.5555555555557p-5) THEN(0x1p-1))

// atanh(r) = r + r^3 / 3 + r^5 p(r^2), on [0, 0.0295], within 2^-62.8.
POLYNOMIAL(atanh, 0x1.0885808c8172dp-4, THEN(0x1.1017a19d7aa3cp-4) THEN(0x1.3b18c1056557bp-4) THEN(0x1.745d09d3f8fdfp-4)
           THEN(0x1.c71c71d814a8ap-4) THEN(0x1.249249248e468p-3) THEN(0x1.999999999999fp-3))

// sin(r) = r + r^3 p(r^2), on [0, 0.63], within 2^-55.6.
POLYNOMIAL(sin, 0x1.5dfa4399a5f77p-33, THEN(-0x1.ae5fdbc5929d5p-26) THEN(0x1.71de3768b91acp-19)
           THEN(-0x1.a01a019e5ff52p-13) THEN(0x1.1111111110b1ap-7) THEN(-0x1.5555555555554p-3))

// cos(r) = 1 + r^2 p(r^2), on [0, 0.63], within 2^-60.1.
POLYNOMIAL(cos, -0x1.8fe62fc7d02cdp-37, THEN(0x1.1eea5d78590eap-29) THEN(-0x1.27e4f8b9b02a2p-22)
           THEN(0x1.a01a019daf354p-16) THEN(-0x1.6c16c16c15bd9p-10) THEN(0x1.555555555555p-5) THEN(-0x1p-1))

// cos(r) = 1 + r^2 p(r^2), on [0, 0.63], within 2^-60.1.
POLYNOMIAL(fine_cos, -0x1.8fe62fc7d02cdp-37, THEN(0x1.1eea5d78590eap-29) THEN(-0x1.27e4f8b9b02a2p-22)
           THEN(0x1.a01a019daf354p-16) THEN(-0x1.6c16c16c15bd9p-10) THEN(0x1.555555555555p-5) THEN(-0x1p-1))

// asin(r) = r + r^3 p(r^2), on [0, 0.25], within 2^-57.4.
POLYNOMIAL(asin, 0x1.d72b2bc8155f8p-6, THEN(-0x1.e6aaa8a0a04ccp-7) THEN(0x1.1d189408314eep-6) THEN(0x1.65a9c4dfcf8b2p-8)
           THEN(0x1.52420b04b37bep-7) THEN(0x1.782651caa6547p-7) THEN(0x1.c9cf07674736ap-7) THEN(0x1.1c4d35cf95421p-6)
           THEN(0x1.6e8bb1c8209a2p-6) THEN(0x1.f1c71c1db0623p-6) THEN(0x1.6db6db6e31f13p-5) THEN(0x1.3333333332ecap-4)
           THEN(0x1.5555555555556p-3))

// atan(r) = r + r^3 p(r^2), on [0, 1], within 2^-54.7.
POLYNOMIAL(atan, -0x1.8d087295ab9f4p-17, THEN(0x1.1f0adb240a1fbp-13) THEN(-0x1.8a2f3ae537bb1p-11)
           THEN(0x1.57cc888719aap-9) THEN(-0x1.aef1a8e977bf8p-8) THEN(0x1.a1fe88baf72d4p-7) THEN(-0x1.4b974a27ac39fp-6)
           THEN(0x1.c3ac54a572735p-6) THEN(-0x1.147b2825d82f6p-5) THEN(0x1.3d3f26d5ea7ffp-5) THEN(-0x1.60ebd1489b946p-5)
           THEN(0x1.854a7b99af61dp-5) THEN(-0x1.af00bd568a3d2p-5) THEN(0x1.e1dc0d7679adcp-5) THEN(-0x1.1110bfea8ed5ep-4)
           THEN(0x1.3b13aaf4aba4ap-4) THEN(-0x1.745d16f26d0a3p-4) THEN(0x1.c71c71c472843p-4) THEN(-0x1.249249248c7dap-3)
           THEN(0x1.99999999998f9p-3) THEN(-0x1.5555555555555p-2))

// erf(r) = r p(r^2), on [0, 1], within 2^-54.6.
POLYNOMIAL(erf, -0x1.ac9585a44fe29p-31, THEN(0x1.d76af6ca49787p-27) THEN(-0x1.5c131500d3f88p-23)
           THEN(0x1.b981d78881a5dp-20) THEN(-0x1.f4ca838adb73bp-17) THEN(0x1.f9a2be4f731a1p-14)
           THEN(-0x1.c02db0665e53dp-11) THEN(0x1.565bccfa44156p-8) THEN(-0x1.b82ce31203772p-6)
           THEN(0x1.ce2f21a040f66p-4) THEN(-0x1.812746b0379c1p-2) THEN(0x1.20dd750429b6dp+0))

// erfc(a) = exp(-a^2) t p(t - 1/2), for t = 3 / (a + 3), on [-0.405, 0.5], within 2^-53.1.
POLYNOMIAL(erfc, -0x1.24c9cf606fdf1p-9, THEN(0x1.22865442fdc28p-8) THEN(0x1.c4e63db49123p-11)
           THEN(-0x1.16d1014dece7ep-7) THEN(0x1.ca9bf0347569fp-9) THEN(0x1.4da03dd44b88p-7) THEN(-0x1.2007dff32e365p-7)
           THEN(-0x1.65b33ec68b36ep-7) THEN(0x1.ee52b07176299p-7) THEN(0x1.a9000cb1cd9d8p-7) THEN(-0x1.86c8f4773bc43p-6)
           THEN(-0x1.54000b1d35d42p-6) THEN(0x1.2cc3550d928b8p-5) THEN(0x1.82f6ab155a949p-5) THEN(-0x1.7f4bd5d4e99edp-5)
           THEN(-0x1.091ed176f481dp-3) THEN(-0x1.a7c534219a1acp-6) THEN(0x1.2506628f34085p-2) THEN(0x1.4663f612104dbp-1)
           THEN(0x1.a7e42c5727a59p-1) THEN(0x1.92ede1b27d8e4p-1) THEN(0x1.2d882f67c6cfap-1) THEN(0x1.6e9827d229d2dp-2))

// log2(gamma(2 + x)) = x (x + 1) p(x), on [-1, 1], within 2^-54.3.
POLYNOMIAL(gamma, -0x1.2ef2955ee814ap-30, THEN(0x1.383a479192c58p-29) THEN(0x1.a01d9dde59481p-29)
           THEN(-0x1.ab8bd4ad9248ep-28) THEN(-0x1.84c2aee44f199p-27) THEN(0x1.9161daf9c63c1p-26)
           THEN(-0x1.0e9e97fa2f367p-28) THEN(0x1.24fd8d5f95fb6p-27) THEN(-0x1.34bf6b6f5491dp-24)
           THEN(0x1.42d776441272ep-23) THEN(-0x1.22fc759f25132p-22) THEN(0x1.32a2dc1cf7f9dp-21)
           THEN(-0x1.4af23c3a402acp-20) THEN(0x1.5ebfc456c1a1bp-19) THEN(-0x1.7471940be3a3cp-18)
           THEN(0x1.8dfaee5a2d5e5p-17) THEN(-0x1.ab7e1b15da136p-16) THEN(0x1.cdee0f30daa9cp-15)
           THEN(-0x1.f6d125a059c61p-14) THEN(0x1.14293e2bc1b5dp-12) THEN(-0x1.32df40f5b1fbdp-11)
           THEN(0x1.5a309eba7b183p-10) THEN(-0x1.8ea41c4e84966p-9) THEN(0x1.d89d244dcca13p-8)
           THEN(-0x1.24ba0144ed83ep-6) THEN(0x1.8599489f8d253p-5) THEN(-0x1.2866c5d9045ecp-3)
           THEN(0x1.384b37aae483cp-1))

// log2(gamma(a) / Stirling's formula) = p(1 / a^2) / a, on [0, 0.25], within 2^-59.2.
POLYNOMIAL(stirling, 0x1.3b12e2d26b021p+6, THEN(-0x1.6307cf71cac53p+7) THEN(0x1.725909051d7c7p+7)
           THEN(-0x1.dc56a7fa74421p+6) THEN(0x1.a96f47d36a15fp+5) THEN(-0x1.1b0c0be569c3dp+4) THEN(0x1.287348d18ec1fp+2)
           THEN(-0x1.031bc9f130d0fp+0) THEN(0x1.98d1683aee4fbp-3) THEN(-0x1.455370491b109p-5) THEN(0x1.2b69ce8cb583ap-7)
           THEN(-0x1.6a32766962a17p-9) THEN(0x1.3e546fce59881p-10) THEN(-0x1.c23afc86d3336p-11)
           THEN(0x1.2c276286751f8p-10) THEN(-0x1.06a27646303f7p-8) THEN(0x1.ec709dc3a03fdp-4))
