/* Between messages and the runtime's structs. A message that is made here points into its source
 * and into `memory`, a program whose allocator it borrows; NULL means that memory ran out. */
#ifndef GPUD_PROTO_CONVERT_H
#define GPUD_PROTO_CONVERT_H

#include "kernels/runtime/program.h"
#include "proto/channel.h"

/* The layout alone, without a region. */
Gpud__Tensor *tensor_to_wire(struct program *memory, const gpud_tensor *tensor);

/* `wire` may be NULL, which is refused. Leaves `data` NULL. */
gpud_status tensor_from_wire(const Gpud__Tensor *wire, gpud_tensor *tensor, struct error *error);

/* Appends each as an input, without its data. */
gpud_status inputs_from_wire(struct program *program, Gpud__Tensor *const *inputs, size_t count,
                             struct error *error);

/* `numbers` has the wire's number for each of the step's inputs. */
Gpud__Step *step_to_wire(struct program *memory, const struct step *step, const uint32_t *numbers);

/* The question whether the daemon accepts the step, and with what outputs. */
Gpud__Infer *infer_to_wire(struct program *program, const struct step *step);

/* Checks the step and appends it. An operator that this process lacks, or has in another version,
 * is GPUD_UNAVAILABLE. */
gpud_status step_from_wire(const Gpud__Step *wire, struct program *program, struct error *error);

Gpud__Schema *schema_to_wire(struct program *memory, const gpud_schema *schema);

/* The result points into `wire` and `memory`. */
gpud_status schema_from_wire(struct program *memory, const Gpud__Schema *wire, gpud_schema *schema,
                             struct error *error);

/* A status within a worker only: outcome_of() makes it GPUD_INVALID, with `unsupported` set. */
enum { STATUS_UNSUPPORTED = -1 };

/* An Outcome that points into `error`. */
Gpud__Outcome outcome_of(const struct error *error);

/* A status that this version does not know, or that no daemon may give, is GPUD_FAILED. */
gpud_status outcome_read(const Gpud__Outcome *outcome, struct error *error);

#endif
