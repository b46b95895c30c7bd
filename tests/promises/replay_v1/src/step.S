	.globl step
	.type step, @function
step:
#ifdef TWICE
	inc %eax
#endif
	inc %eax
	ret
	.size step, .-step
