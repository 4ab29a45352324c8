// Steps through a warp's instructions. Every lane has its own position, as on sm_70 and later;
// the lanes that share the earliest one run together.
#include "machine/machine.h"

#include <fenv.h>

// How many strong accesses diverged lanes make before they are taken to be waiting for the others.
enum { PATIENCE = 1024 };

struct turn {
    uint64_t steps, budget;
};

static void compute(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    const struct operand *operands = instruction->sources;
    struct taint *taints = warp->taints;
    if (lanes & (taints[operands[0].index].lanes | taints[operands[1].index].lanes |
                 taints[operands[2].index].lanes | taints[operands[3].index].lanes))
        compute_tainted(warp, instruction, lanes);
    else
        taints[instruction->results[0]].lanes &= ~lanes;

    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    const uint64_t *sources[] = {read_operand(warp, &operands[0]), read_operand(warp, &operands[1]),
                                 read_operand(warp, &operands[2]),
                                 read_operand(warp, &operands[3])};
    if (instruction->format.rounding != ROUND_NEAREST)
        fesetround(modes[instruction->format.rounding]);
    instruction->compute(instruction->format, lanes, warp->values[instruction->results[0]],
                         sources);
    if (instruction->format.rounding != ROUND_NEAREST)
        fesetround(FE_TONEAREST);
}

// Runs an instruction after which the same lanes go on to the next one.
static void execute(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    if (instruction->opcode == OP_FENCE || instruction->is_release)
        race_fence(&warp->machine->order, instruction->is_block_scoped);
    if (instruction->opcode == OP_LOAD) {
        execute_load(warp, instruction, lanes);
    } else if (instruction->opcode == OP_STORE) {
        execute_store(warp, instruction, lanes);
    } else if (instruction->opcode == OP_ATOMIC) {
        execute_atomic(warp, instruction, lanes);
    } else if (instruction->opcode == OP_PRINT) {
        execute_print(warp, instruction, lanes);
    } else if (instruction->opcode == OP_ACTIVE_MASK) {
        FOR_LANES(lane, lanes) {
            write_register(warp, instruction->results[0], lane, lanes, 0, 0);
        }
    }
}

static uint32_t guarded_lanes(const struct warp *warp, const struct instruction *instruction,
                              uint32_t active) {
    if (!instruction->guard)
        return active;
    require_defined(warp, instruction, &(struct operand){NULL, instruction->guard, 1}, active,
                    "decides a branch");
    const uint64_t *guard = warp->values[instruction->guard];
    uint32_t holds = 0;
    for (int lane = WARP_SIZE - 1; lane >= 0; lane--)
        holds = holds << 1 | (guard[lane] & 1);
    return active & (instruction->guard_negated ? ~holds : holds);
}

static void move_lanes(struct warp *warp, uint32_t lanes, uint32_t position) {
    FOR_LANES(lane, lanes) {
        warp->next[lane] = position;
    }
}

static void branch_by_index(struct warp *warp, const struct instruction *instruction,
                            uint32_t lanes) {
    require_defined(warp, instruction, &instruction->sources[0], lanes, "decides a branch");
    FOR_LANES(lane, lanes) {
        uint32_t index = read_operand(warp, &instruction->sources[0])[lane];
        if (index >= instruction->target_count)
            fail((struct site){warp, instruction, lane}, FINDING_OUT_OF_BOUNDS,
                 "branch to target %u of %u", index, instruction->target_count);
        warp->next[lane] = instruction->targets[index];
    }
}

// Runs an instruction after which `lanes` part from the other active ones, wait or end.
static void divert(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    struct site site = {warp, instruction, __builtin_ctz(lanes)};
    switch (instruction->opcode) {
    case OP_BRANCH:
        move_lanes(warp, lanes, instruction->targets[0]);
        break;
    case OP_BRANCH_INDEXED:
        branch_by_index(warp, instruction, lanes);
        break;
    case OP_COLLECTIVE:
        move_lanes(warp, lanes, instruction - warp->machine->code);
        count_working(warp, lanes);
        collective_arrive(warp, instruction, lanes);
        break;
    case OP_BARRIER:
        move_lanes(warp, lanes, instruction - warp->machine->code);
        warp->at_barrier |= lanes;
        break;
    case OP_EXIT:
        warp->live &= ~lanes;
        collective_release(warp);
        break;
    case OP_ASSERT:
        fail_assertion(site);
    default:
        fail(site, FINDING_TRAP, "the kernel trapped");
    }
}

// Other threads may be waiting for this access, or this one for theirs: give them a chance.
static void after_strong_access(struct warp *warp, uint32_t active, bool is_diverged,
                                struct turn *turn) {
    if (machine_random(warp->machine) & 1)
        turn->budget = 0;
    warp->polls = is_diverged ? warp->polls + 1 : 0;
    if (warp->polls > PATIENCE) {
        warp->yielded |= active;
        warp->polls = 0;
    }
}

static void note_coverage(uint8_t *sites, const struct instruction *instruction) {
    if (sites[instruction->site] == SITE_LOADED) {
        sites[instruction->site] = SITE_COVERED;
        counters.instructions_covered++;
    }
}

// Runs lanes that are at one position until they part, or might meet other lanes.
static void run_together(struct warp *warp, uint32_t active, struct turn *turn) {
    const struct instruction *code = warp->machine->code;
    uint8_t *sites = warp->machine->launch.kernel->program->sites;
    bool is_diverged = active != ready_lanes(warp);
    uint32_t position = warp->next[__builtin_ctz(active)], leaving = 0;
    uint64_t counted = 0;
    const struct instruction *instruction;
    do {
        instruction = &code[position++];
        turn->steps++;
        counted += instruction->is_counted;
        note_coverage(sites, instruction);
        uint32_t lanes = guarded_lanes(warp, instruction, active);
        if (lanes == 0)
            continue;
        if (instruction->opcode == OP_COMPUTE) {
            compute(warp, instruction, lanes);
        } else if (instruction->opcode < OP_BRANCH) {
            execute(warp, instruction, lanes);
            if (instruction->is_strong)
                after_strong_access(warp, active, is_diverged, turn);
        } else if (instruction->opcode == OP_BRANCH && lanes == active) {
            position = instruction->targets[0];
        } else {
            leaving = lanes;
            break;
        }
    } while (!code[position].is_leader || (!is_diverged && turn->steps < turn->budget));

    counters.warp_instructions += counted;
    counters.thread_instructions += counted * __builtin_popcount(active);
    move_lanes(warp, active & ~leaving, position);
    if (leaving)
        divert(warp, instruction, leaving);
}

static uint32_t earliest_lanes(struct warp *warp) {
    uint32_t ready = ready_lanes(warp);
    if (!(ready & ~warp->yielded))
        warp->yielded = 0;
    const struct instruction *code = warp->machine->code;
    uint32_t earliest = warp->next[__builtin_ctz(ready & ~warp->yielded)], lanes = 0;
    FOR_LANES(lane, ready & ~warp->yielded) {
        if (warp->next[lane] != earliest && code[warp->next[lane]].rank < code[earliest].rank)
            earliest = warp->next[lane];
    }
    for (int lane = WARP_SIZE - 1; lane >= 0; lane--)
        lanes = lanes << 1 | (warp->next[lane] == earliest);
    warp->yielded &= ~lanes;
    return lanes & ready;
}

uint64_t warp_run(struct warp *warp, uint64_t budget) {
    struct turn turn = {0, budget};
    while (turn.steps < turn.budget && ready_lanes(warp))
        run_together(warp, earliest_lanes(warp), &turn);
    return turn.steps;
}
