cmake_minimum_required(VERSION 3.22)
project(median C)

find_package(gpud 0.1 REQUIRED)
gpud_add_pack(median pack.c reference.c cpu.c kernels.cu)
