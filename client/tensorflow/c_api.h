/* The part of TensorFlow's C API that gpud uses, declared here so that building needs no
 * TensorFlow. tests/tensorflow/test_op_library.py compares it with TensorFlow's own headers. */
#ifndef GPUD_TENSORFLOW_C_API_H
#define GPUD_TENSORFLOW_C_API_H

#include <stddef.h>
#include <stdint.h>

typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_Tensor TF_Tensor;

/* The test of these declarations has TensorFlow's own definitions of the rest. */
#ifndef TENSORFLOW_C_KERNELS_H_
typedef struct TSL_Status TF_Status;
typedef uint32_t TF_Code, TF_DataType;
#endif

/* X(name without TF_, value) */
#define TENSORFLOW_CONSTANTS(X) \
    X(OK, 0)                    \
    X(CANCELLED, 1)             \
    X(INVALID_ARGUMENT, 3)      \
    X(DEADLINE_EXCEEDED, 4)     \
    X(RESOURCE_EXHAUSTED, 8)    \
    X(INTERNAL, 13)             \
    X(UNAVAILABLE, 14)          \
    X(FLOAT, 1)                 \
    X(DOUBLE, 2)                \
    X(INT32, 3)                 \
    X(UINT8, 4)                 \
    X(INT16, 5)                 \
    X(INT8, 6)                  \
    X(COMPLEX64, 8)             \
    X(INT64, 9)                 \
    X(BOOL, 10)                 \
    X(BFLOAT16, 14)             \
    X(UINT16, 17)               \
    X(COMPLEX128, 18)           \
    X(HALF, 19)                 \
    X(UINT32, 22)               \
    X(UINT64, 23)

/* X(result, name without TF_, parameters...) */
#define TENSORFLOW_FUNCTIONS(X)                                                                   \
    X(TF_Status *, NewStatus, void)                                                               \
    X(void, DeleteStatus, TF_Status *)                                                            \
    X(void, SetStatus, TF_Status *, TF_Code, const char *)                                        \
    X(TF_Code, GetCode, const TF_Status *)                                                        \
    X(TF_OpDefinitionBuilder *, NewOpDefinitionBuilder, const char *)                             \
    X(void, OpDefinitionBuilderAddAttr, TF_OpDefinitionBuilder *, const char *)                   \
    X(void, OpDefinitionBuilderAddInput, TF_OpDefinitionBuilder *, const char *)                  \
    X(void, OpDefinitionBuilderAddOutput, TF_OpDefinitionBuilder *, const char *)                 \
    X(void, OpDefinitionBuilderSetShapeInferenceFunction, TF_OpDefinitionBuilder *,               \
      void (*)(TF_ShapeInferenceContext *, TF_Status *))                                          \
    X(void, ShapeInferenceContextSetUnknownShape, TF_ShapeInferenceContext *, TF_Status *)        \
    X(void, RegisterOpDefinition, TF_OpDefinitionBuilder *, TF_Status *)                          \
    X(TF_KernelBuilder *, NewKernelBuilder, const char *, const char *,                           \
      void *(*)(TF_OpKernelConstruction *), void (*)(void *, TF_OpKernelContext *),               \
      void (*)(void *))                                                                           \
    X(void, RegisterKernelBuilder, const char *, TF_KernelBuilder *, TF_Status *)                 \
    X(void, OpKernelConstruction_GetAttrSize, TF_OpKernelConstruction *, const char *, int32_t *, \
      int32_t *, TF_Status *)                                                                     \
    X(void, OpKernelConstruction_GetAttrString, TF_OpKernelConstruction *, const char *, char *,  \
      size_t, TF_Status *)                                                                        \
    X(void, OpKernelConstruction_GetAttrStringList, TF_OpKernelConstruction *, const char *,      \
      char **, size_t *, int, void *, size_t, TF_Status *)                                        \
    X(void, OpKernelConstruction_Failure, TF_OpKernelConstruction *, TF_Status *)                 \
    X(void, OpKernelContext_Failure, TF_OpKernelContext *, TF_Status *)                           \
    X(int, NumInputs, TF_OpKernelContext *)                                                       \
    X(int, NumOutputs, TF_OpKernelContext *)                                                      \
    X(void, GetInput, TF_OpKernelContext *, int, TF_Tensor **, TF_Status *)                       \
    X(TF_DataType, ExpectedOutputDataType, TF_OpKernelContext *, int)                             \
    X(TF_Tensor *, AllocateOutput, TF_OpKernelContext *, int, TF_DataType, const int64_t *, int,  \
      size_t, TF_Status *)                                                                        \
    X(TF_DataType, TensorType, const TF_Tensor *)                                                 \
    X(int, NumDims, const TF_Tensor *)                                                            \
    X(int64_t, Dim, const TF_Tensor *, int)                                                       \
    X(void *, TensorData, const TF_Tensor *)                                                      \
    X(void, DeleteTensor, TF_Tensor *)

#define TENSORFLOW_CONSTANT(name, value) TENSORFLOW_##name = (value),
enum { TENSORFLOW_CONSTANTS(TENSORFLOW_CONSTANT) };

/* The functions of the TensorFlow in this process. Loading the library fills it in. */
#define TENSORFLOW_POINTER(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT */
extern struct tensorflow { TENSORFLOW_FUNCTIONS(TENSORFLOW_POINTER) } tf;

#endif
