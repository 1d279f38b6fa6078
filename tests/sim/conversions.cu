// CUDA's headers convert these types by one instruction for sm_100a, and by ordinary arithmetic for sm_90a.
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include "ptx.cuh"

INLINE u32 bits_of(__half2_raw pair) { return pair.x | pair.y << 16; }

KERNEL convert(u32* out, const float2* in) {
  const u32 at = blockIdx.x * blockDim.x + threadIdx.x;
  const float2 x = in[at];
  const __nv_bfloat162_raw halves = __float22bfloat162_rn(x), scales = __nv_cvt_e8m0x2_to_bf162raw(at * 259);
  const u32 results[] = {
      __nv_cvt_float2_to_fp4x2(x, __NV_E2M1, cudaRoundNearest),
      __nv_cvt_float2_to_fp6x2(x, __NV_E2M3, cudaRoundNearest),
      __nv_cvt_float2_to_fp6x2(x, __NV_E3M2, cudaRoundNearest),
      __nv_cvt_float2_to_e8m0x2(x, __NV_SATFINITE, cudaRoundZero),
      __nv_cvt_float2_to_e8m0x2(x, __NV_SATFINITE, cudaRoundPosInf),
      __nv_cvt_float2_to_e8m0x2(x, __NV_NOSAT, cudaRoundPosInf),
      __nv_cvt_bfloat162raw_to_e8m0x2(halves, __NV_NOSAT, cudaRoundZero),
      bits_of(__nv_cvt_fp4x2_to_halfraw2(at, __NV_E2M1)),
      bits_of(__nv_cvt_fp6x2_to_halfraw2(at * 259 & 0x3F3F, __NV_E2M3)),
      bits_of(__nv_cvt_fp6x2_to_halfraw2(at * 259 & 0x3F3F, __NV_E3M2)),
      scales.x | u32{scales.y} << 16,
  };
  for (int which = 0; which < 11; ++which) out[11 * at + which] = results[which];
}
