// A job's list of candidates: ranks in no order, with room for the whole row.

fn list_entry_at(index: u32) -> u32 {
    return call.lists_at + job.list_at + 2u * index;
}

fn listed(index: u32) -> vec2u {
    return vec2u(atomicLoad(&board[list_entry_at(index)]), atomicLoad(&board[list_entry_at(index) + 1u]));
}

fn set_listed(index: u32, rank: vec2u) {
    atomicStore(&board[list_entry_at(index)], rank.x);
    atomicStore(&board[list_entry_at(index) + 1u], rank.y);
}

// Adds the block's tokens from the rank `floor` up to the key `top`.
fn list_block(index: u32, floor: vec2u, top: u32) {
    let block = open(index);
    for (var rest = suspects(block, floor.y, top); rest != 0u; rest &= rest - 1u) {
        let rank = first_of(block, rest);
        if rank.y > MASKED_KEY && rank.y <= top && !wide_less(rank, floor) {
            set_listed(atomicAdd(&board[job.board_at + LISTED], 1u), rank);
        }
    }
}

// This thread's part in listing the row from `floor` up. Only blocks that reach it are opened.
fn list_row(thread: u32, floor: vec2u) {
    let lowest = max(floor.y, MASKED_KEY + 1u);
    for (var index = thread; index < job.blocks; index += THREADS) {
        // Skipping has its own loop, so that threads skip together and then open blocks together.
        while index < job.blocks && wide_less(rank_of(index * BLOCK, tables[maximum_at(index)]), vec2u(floor.x, lowest)) {
            index += THREADS;
        }
        if index < job.blocks {
            list_block(index, floor, peak);
        }
    }
}

// This thread's part in listing, for each of `sets` sets of blocks, a rank that the set's best
// token has or exceeds. So at least k tokens lie at or above the k-th of these.
fn list_maxima(thread: u32, sets: u32) {
    for (var first = thread; first < sets; first += THREADS) {
        var best = vec2u();
        for (var index = first; index < job.blocks; index += sets) {
            let maximum = tables[maximum_at(index)];
            best = select(best, rank_of((index + 1u) * BLOCK - 1u, maximum), maximum > best.y);
        }
        set_listed(first, best);
    }
}
