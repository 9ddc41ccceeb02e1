/* All that the worker knows of an instruction set. x86.c has it for x86-64 and i386. */
#pragma once

#include "worker/image.h"

#define MACHINE_NO_REGISTER 0xff

/* Registers have their DWARF numbers. */
typedef struct Machine {
    uint8_t word_size;
    uint8_t stack_pointer, frame_pointer, return_register;
    uint32_t callee_saved; /* a bit for each */
    uint32_t relative_relocation, indirect_relocation;
} Machine;

typedef enum Operation {
    OP_OTHER,     /* goes on to the next instruction */
    OP_PADDING,   /* likewise, and does nothing */
    OP_PUSH,      /* @reg, if it pushes a register */
    OP_POP,       /* @reg, likewise */
    OP_SET,       /* @reg = @base + @offset */
    OP_STORE,     /* *(@base + @offset) = @reg */
    OP_LOAD,      /* @reg = *(@base + @offset) */
    OP_LEAVE,     /* drops the frame, and pops the frame pointer */
    OP_CALL,      /* to @target, or 0 if that is computed */
    OP_JUMP,      /* to @target */
    OP_BRANCH,    /* to @target, or on */
    OP_JUMP_SLOT, /* to the address stored at @target, plus @base if there is one */
    OP_JUMP_ANY,  /* to a computed address */
    OP_RETURN,
    OP_SYSTEM_CALL,
    OP_TRAP, /* does not go on */
} Operation;

typedef struct Instruction {
    Operation operation;
    uint8_t size, reg, base;
    uint32_t clobbers; /* at least the stack pointer and callee-saved registers that it changes,
                          other than by what the operation says */
    int64_t offset;
    uint64_t target;
} Instruction;

/* NULL if the file is for another one. */
const Machine *machine_of(const Image *image);
/* Decodes and consumes the instruction that is at @address. False for one that it does not know. */
bool machine_decode(const Machine *machine, Cursor *code, uint64_t address, Instruction *ret);
/* How often @code holds the instructions that set up a frame pointer. */
size_t machine_count_prologues(const Machine *machine, Cursor code);
