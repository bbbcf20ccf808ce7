"""The tables of 64-bit words through which Python tells the native driver what to run.

call:    kernel, number of arguments, then (slot, offset, step) for each.
         The argument's value is the slot's address + offset + item * step.
run:     address of its calls, their length in words, first item, item to stop at.
task:    its runs, then 0.
stages:  a header, then (a table of its tasks, their number) for each stage, then 0.
         The number is negated if the tasks are too small to share.
frame:   the start of the workspace, which holds what differs from one run to the next.
board:   where the caller offers a stage's tasks to the workers.
"""

# Slots
ABSOLUTE, WORKSPACE, SCRATCH, FIRST_ARRAY = range(4)

# In words
STAGES_ARRAYS, STAGES_SCRATCH, STAGES_SCRATCH_SIZE, STAGES_FIRST = range(4)
FRAME_STOP, FRAME_SCRATCH, FRAME_SCRATCH_SIZE, FRAME_BASES = range(4)

# In bytes
BOARD_SPAN, BOARD_TASKS, BOARD_FRAME, BOARD_DONE, BOARD_YIELD = range(0, 40, 8)
