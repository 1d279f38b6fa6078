// Embeds the fat binary of kernels.cu, so that the library needs neither a file beside it nor the CUDA runtime.
asm(".pushsection .rodata\n"
    ".balign 16\n"
    ".globl warpvet_kernel_image\n"
    ".hidden warpvet_kernel_image\n"
    "warpvet_kernel_image:\n"
    ".incbin \"" WARPVET_KERNEL_IMAGE
    "\"\n"
    ".popsection");
