// A row as the passes see it, and the one pass that every step makes over it.
//
// A row may begin at any element, so tokens are counted by their place from the aligned quad that
// holds the first. A place's key is its final logit, as bits that sort. Its rank is one 64-bit
// number: its key, then its place reversed. Every filter keeps a prefix of the ranking, so the
// survivors are always the ranks from some cutoff up.

// Places have 23 bits. They fill the top of a rank's lower word, where a search meets them first.
const PLACE_SHIFT = 9u;

fn rank_of(place: u32, key: u32) -> vec2u {
    return vec2u(~(place << PLACE_SHIFT), key);
}

fn place_of(rank: vec2u) -> u32 {
    return ~rank.x >> PLACE_SHIFT;
}

// The place of token 0.
fn skew() -> u32 {
    return first_element() % 4u;
}

// A job's tables: each block's highest key, each block's mass, each chunk's mass, and the keys of
// the touched tokens.

fn maximum_at(block: u32) -> u32 {
    return job.tables_at + block;
}

fn block_mass_at(block: u32) -> u32 {
    return job.tables_at + job.blocks + 2u * block;
}

fn chunk_mass_at(chunk: u32) -> u32 {
    return job.tables_at + 3u * job.blocks + 2u * chunk;
}

fn edited_at(place: u32) -> u32 {
    return job.tables_at + 5u * job.blocks + place;
}

fn touched_at(block: u32) -> u32 {
    return job.board_at + NOTE_WORDS + block;
}

// Sets of a block's places have one bit for each.
struct Block {
    // The place of the block's first token.
    first_place: u32,
    // The allowed places whose logits are read straight from the caller's buffer.
    plain: u32,
    // The allowed places whose final keys are in the table, because they were edited or checked.
    touched: u32,
}

// The places of the block that lie below `end`.
fn below(block: u32, end: u32) -> u32 {
    let count = end - min(end, block * BLOCK);
    return select((1u << (count % BLOCK)) - 1u, ~0u, count >= BLOCK);
}

fn tokens_in(block: u32) -> u32 {
    return below(block, skew() + job.token_count) & ~below(block, skew());
}

fn allowed_in(block: u32) -> u32 {
    var allowed = ~0u;
    if job.mask_at != 0u {
        // The mask goes by token, and the ledger has a word to spare at each end of it.
        let words = vec2u(ledger[job.mask_at + block - 1u], ledger[job.mask_at + block]);
        allowed = wide_right(words, BLOCK - skew()).x;
    }
    return allowed & tokens_in(block);
}

fn open(block: u32) -> Block {
    let touched = atomicLoad(&board[touched_at(block)]);
    return Block(block * BLOCK, allowed_in(block) & ~touched, touched);
}

// The places of a block's quad, as a set each.
fn lanes(quad: u32) -> vec4u {
    return vec4u(1u, 2u, 4u, 8u) << vec4u(4u * quad);
}

fn raw_quad(block: Block, quad: u32) -> vec4u {
    return load_quad((first_element() + block.first_place) / 4u + quad);
}

// The first pass makes every invalid logit touched, so a plain one is valid.
fn raw_key(logit: u32) -> u32 {
    return key_of(flush(logit));
}

fn plain_key(place: u32) -> u32 {
    return raw_key(load_logit(first_element() - skew() + place));
}

// Any place that is not plain gets the key of a mask.
fn plain_keys(block: Block, quad: u32, raw: vec4u) -> vec4u {
    let keys = vec4u(raw_key(raw.x), raw_key(raw.y), raw_key(raw.z), raw_key(raw.w));
    return select(vec4u(MASKED_KEY), keys, (lanes(quad) & vec4u(block.plain)) != vec4u());
}

fn set_of(quad: u32, is_in: vec4<bool>) -> u32 {
    let members = select(vec4u(), lanes(quad), is_in);
    return members.x | members.y | members.z | members.w;
}

// The rank of the first place in a set of plain or touched ones.
fn first_of(block: Block, places: u32) -> vec2u {
    let lane = firstTrailingBit(places);
    let place = block.first_place + lane;
    if ((block.touched >> lane) & 1u) != 0u {
        return rank_of(place, tables[edited_at(place)]);
    }
    return rank_of(place, plain_key(place));
}

// The plain places whose keys lie from `low` to `high`, and all the touched ones.
fn suspects(block: Block, low: u32, high: u32) -> u32 {
    var found = 0u;
    for (var quad = 0u; quad < QUADS; quad++) {
        let keys = plain_keys(block, quad, raw_quad(block, quad));
        found |= set_of(quad, (keys >= vec4u(low)) & (keys <= vec4u(high)));
    }
    return (found & block.plain) | block.touched;
}

// Reads some places one by one, and makes them touched, so that no other pass need look at them
// twice. Returns those that hold NaN or positive infinity.
fn touch(block: ptr<function, Block>, places: u32) -> u32 {
    var invalid = 0u;
    for (var rest = places; rest != 0u; rest &= rest - 1u) {
        let bit = 1u << firstTrailingBit(rest);
        let place = (*block).first_place + firstTrailingBit(rest);
        let logit = load_logit(first_element() - skew() + place);
        invalid |= select(bit, 0u, made_valid(logit) == logit);
        if ((*block).plain & bit) != 0u {
            tables[edited_at(place)] = raw_key(made_valid(logit));
            atomicOr(&board[touched_at(place / BLOCK)], bit);
            (*block).plain ^= bit;
            (*block).touched |= bit;
        }
    }
    return invalid;
}

var<workgroup> chunk_peak: atomic<u32>;

// Lets the compiler drop the code for 16-bit logits.
override IS_ONLY_F32 = false;

// Leaves each block's highest key and the row's peak, and notices NaN and positive infinity.
@compute @workgroup_size(THREADS)
fn find_maxima(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    begin(group);
    if IS_ONLY_F32 {
        call.dtype = F32;
    }
    if thread == 0u {
        atomicStore(&chunk_peak, 0u);
    }
    workgroupBarrier();
    let index = group.x * THREADS + thread;
    if index < job.blocks {
        var block = open(index);
        // Keys sort as their floats do, with NaN and positive infinity beyond the valid ones.
        var highest_plain = vec4u(MASKED_KEY);
        var beyond_masked = vec4u();
        for (var quad = 0u; quad < QUADS; quad++) {
            let raw = raw_quad(block, quad);
            let keys = vec4u(key_of(raw.x), key_of(raw.y), key_of(raw.z), key_of(raw.w));
            highest_plain = max(highest_plain, select(vec4u(), keys, (lanes(quad) & vec4u(block.plain)) != vec4u()));
            beyond_masked = max(beyond_masked, keys - MASKED_KEY);
        }
        // No vector holds the ragged end of a buffer, and a rare invalid logit is not worth a test
        // for each.
        let place_zero = first_element() - skew();
        let in_vectors = below(index, max(ragged_element(), place_zero) - place_zero);
        let is_usual = all(beyond_masked <= vec4u(key_of(LARGEST) - MASKED_KEY)) && (tokens_in(index) & ~in_vectors) == 0u;
        let invalid = touch(&block, select(tokens_in(index), 0u, is_usual));
        let highest = max(max(highest_plain.x, highest_plain.y), max(highest_plain.z, highest_plain.w));
        var maximum = select(MASKED_KEY, raw_key(bits_of(highest)), is_usual);
        for (var rest = block.touched; rest != 0u; rest &= rest - 1u) {
            maximum = max(maximum, tables[edited_at(block.first_place + firstTrailingBit(rest))]);
        }
        tables[maximum_at(index)] = maximum;
        atomicMax(&chunk_peak, maximum);
        if invalid != 0u {
            atomicMax(&board[job.board_at + INVALID], ~(block.first_place + firstTrailingBit(invalid) - skew()));
        }
    }
    workgroupBarrier();
    if thread == 0u {
        atomicMax(&board[job.board_at + PEAK], atomicLoad(&chunk_peak));
    }
}
