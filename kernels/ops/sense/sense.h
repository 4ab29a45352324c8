/* sense and sense_solve: what a call asks for, and the steps that a device provides for it. */
#ifndef GPUD_SENSE_SENSE_H
#define GPUD_SENSE_SENSE_H

#include "kernels/ops/nufft/nufft.h"
#include "kernels/ops/sense/jobs.h"

/* The inputs. The NUFFT's plans expect the points where its own operators have them. */
enum { SENSE_SOURCE, SENSE_POINTS = NUFFT_POINTS, SENSE_MAPS, SENSE_WEIGHTS };

/* The attributes. The two operators share the first two. */
enum { SENSE_TOL, SENSE_METHOD, SENSE_MODE };
enum { SENSE_ITERATIONS = SENSE_MODE, SENSE_DAMPING, SENSE_RTOL };

enum sense_method { SENSE_AUTO, SENSE_TOEPLITZ, SENSE_TRANSFORMS };

/* The choices of `mode`, and then what sense_solve does. */
enum sense_task { SENSE_FORWARD, SENSE_ADJOINT, SENSE_NORMAL, SENSE_SOLVE };

struct sense_problem {
    enum sense_task task;
    enum sense_method method;
    gpud_dtype dtype;
    int dimensions;
    int32_t shape[SENSE_AXES];
    int64_t images, coils, pixels, points;
    int64_t iterations;
    double tol, damping, rtol;
};

gpud_status sense_infer(gpud_call *call, enum sense_task task);

/* For a call that sense_infer() has accepted. */
struct sense_problem sense_describe(const gpud_call *call, enum sense_task task);

/* One coil's transform, as the NUFFT describes it. */
struct nufft_demand sense_demand(const struct sense_problem *problem);

/* The points, as the NUFFT describes them. Their `data` may be NULL on a GPU. */
struct nufft_points sense_points(const gpud_call *call, const struct sense_problem *problem);

static inline bool sense_is_empty(const struct sense_problem *problem) {
    return !problem->images || !problem->coils || !problem->pixels || !problem->points;
}

static inline int64_t sense_least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* Element `index` of an array of the problem's complex numbers. */
static inline void *sense_at(const struct sense_problem *problem, const void *array,
                             int64_t index) {
    return (char *)array + (size_t)index * gpud_dtype_bytes(problem->dtype);
}

/* The Toeplitz embedding of A^H W A for one coil: a convolution on a padded grid. It is a plan. */
struct sense_embedding {
    int32_t padded[SENSE_AXES]; /* The first is even. */
    void *spectrum;             /* A real for each cell, in an order that suits the device. */
    const void *tables;         /* The device's own. */
};

struct sense_run {
    gpud_call *call;
    const struct sense_device *device;
    struct sense_problem problem;
    struct nufft_run nufft;
    const void *weights;                     /* NULL if there are none. */
    int64_t group;                           /* How many coils are transformed together. */
    void *views, *samples;                   /* Scratch for a group, once it has been needed. */
    const struct sense_embedding *embedding; /* NULL if the normal operator is two transforms. */
    struct {
        int64_t group;
        void *grids, *buffers;
        struct fft forward, backward;
    } convolution; /* The device's to use, from `prepare` on. */
};

/* jobs.h says what the steps compute. None is given a job without elements. */
struct sense_device {
    const struct nufft_device *nufft;
    bool is_gpu;
    int64_t group_bytes; /* The scratch for a group of coils, unless one coil needs more. */
    double convolution;  /* Its cost, as a multiple of what the NUFFT would pay for its FFTs. */

    gpud_status (*expand)(gpud_call *call, const struct sense_coil_job *job);
    gpud_status (*combine)(gpud_call *call, const struct sense_coil_job *job);
    gpud_status (*weigh)(gpud_call *call, const struct sense_weigh_job *job);
    gpud_status (*modulate)(gpud_call *call, const struct sense_modulate_job *job);
    gpud_status (*fold)(gpud_call *call, const struct sense_fold_job *job);

    /* One phase of conjugate gradients, with its sum. */
    gpud_status (*iterate)(gpud_call *call, const struct sense_solver_job *job);
    int64_t part_reals; /* The least that is worth a partial sum of its own. */

    /* An even length of at least 2 `length` - 1 that the device convolves quickly. */
    int64_t (*pad)(int64_t length);

    /* In a plan builder: sets the embedding's tables, and fills its spectrum from the FFT of the
     * folded grid. It is NULL on a GPU, where that FFT is the spectrum as it is. */
    gpud_status (*arrange)(gpud_call *call, const struct sense_problem *problem,
                           const void *transformed, struct sense_embedding *embedding);

    /* `convolve` applies the normal operator by the embedding. `prepare` takes its scratch. */
    gpud_status (*prepare)(struct sense_run *run);
    gpud_status (*convolve)(struct sense_run *run, const void *image, void *target);
};

extern const struct sense_device sense_c64_baseline, sense_c64_avx2, sense_c64_avx512,
    sense_c128_baseline, sense_c128_avx2, sense_c128_avx512, sense_gpu;

/* transforms.c. The last three are for one image. */
void *sense_sample_scratch(struct sense_run *run);
gpud_status sense_nufft(struct sense_run *run, bool is_adjoint, const void *source, void *target,
                        int64_t count);
gpud_status sense_forward(struct sense_run *run, const void *image, void *samples);
gpud_status sense_adjoint(struct sense_run *run, const void *samples, void *image);
gpud_status sense_normal(struct sense_run *run, const void *image, void *target);

/* cost.c. The cost is in the unit of the NUFFT's costs on that device. */
void sense_pad(const struct sense_problem *problem, const struct sense_device *device,
               int32_t padded[SENSE_AXES]);
bool sense_should_embed(const struct sense_problem *problem, const struct sense_device *device);
double sense_cost(const struct sense_problem *problem, const struct sense_device *device);

/* embedding.c: sets run->embedding from the plan cache. */
gpud_status sense_find_embedding(struct sense_run *run);

gpud_status sense_run(gpud_call *call, enum sense_task task, const struct sense_device *device);
gpud_status sense_reference(gpud_call *call, enum sense_task task);

#endif
