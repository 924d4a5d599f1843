/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_SPAN_H_
#define UCT_EFA_SPAN_H_

/* User memory, and how the CPU copies the kind that is on the host. The core copies
 * a span that may be on a GPU by uct_efa_env_copy(). The payload of a short operation
 * is host memory, as UCT has it, and needs no span. */

#include <uct/efa/efa_def.h>
#include <uct/efa/link/efa_link.h>

#include <ucs/debug/assert.h>

#include <string.h>

BEGIN_C_DECLS

typedef struct uct_efa_span {
    void *buffer;
    uint32_t length;
    uint32_t lkey;  /* The device's key for it, or UCT_EFA_LINK_NO_KEY */
    uint8_t is_gpu; /* The CPU cannot access it, and it has both keys */
    uint32_t rkey;  /* Of GPU memory only */
} uct_efa_span_t;


typedef enum {
    UCT_EFA_SPAN_READ,
    UCT_EFA_SPAN_WRITE
} uct_efa_span_dir_t;


/* Another thread may poll or change a word of the program's memory. memcpy()
 * accesses a word twice, so it could raise a flag again that has just been
 * cleared. The memory orders keep a flag behind the data that it announces. */
#define UCT_EFA_SPAN_COPY_WORD(_type, _memory, _data, _dir) \
    do { \
        _type _word; \
        if ((_dir) == UCT_EFA_SPAN_WRITE) { \
            memcpy(&_word, _data, sizeof(_word)); \
            __atomic_store_n((_type *)(_memory), _word, __ATOMIC_RELEASE); \
        } else { \
            _word = __atomic_load_n((_type *)(_memory), __ATOMIC_ACQUIRE); \
            memcpy(_data, &_word, sizeof(_word)); \
        } \
    } while (0)


/** Host memory that the device does not know. */
static UCS_F_ALWAYS_INLINE uct_efa_span_t uct_efa_span_host(const void *buffer,
                                                            size_t length)
{
    uct_efa_span_t span = {(void *)buffer, (uint32_t)length,
                           UCT_EFA_LINK_NO_KEY, 0, 0};

    return span;
}


/**
 * Copy between @a length bytes at @a offset in a span of host memory, and @a data.
 * An aligned word of up to 8 bytes is accessed just once.
 */
static UCS_F_ALWAYS_INLINE void
uct_efa_span_copy(uct_efa_span_t span, size_t offset, void *data, size_t length,
                  uct_efa_span_dir_t dir)
{
    void *memory     = UCS_PTR_BYTE_OFFSET(span.buffer, offset);
    size_t word_size = ((length <= sizeof(uint64_t)) &&
                        !((uintptr_t)memory & (length - 1))) ?
                               length :
                               0;

    ucs_assert(!span.is_gpu);
    if (word_size == sizeof(uint64_t)) {
        UCT_EFA_SPAN_COPY_WORD(uint64_t, memory, data, dir);
    } else if (word_size == sizeof(uint32_t)) {
        UCT_EFA_SPAN_COPY_WORD(uint32_t, memory, data, dir);
    } else if (word_size == sizeof(uint16_t)) {
        UCT_EFA_SPAN_COPY_WORD(uint16_t, memory, data, dir);
    } else if (word_size == sizeof(uint8_t)) {
        UCT_EFA_SPAN_COPY_WORD(uint8_t, memory, data, dir);
    } else if (dir == UCT_EFA_SPAN_WRITE) {
        memcpy(memory, data, length);
    } else {
        memcpy(data, memory, length);
    }
}


/** Copy all of @a count spans to @a dest, one after another. */
static UCS_F_ALWAYS_INLINE void
uct_efa_span_gather(void *dest, const uct_efa_span_t *spans, unsigned count)
{
    for (; count > 0; --count, ++spans) {
        uct_efa_span_copy(*spans, 0, dest, spans->length, UCT_EFA_SPAN_READ);
        dest = UCS_PTR_BYTE_OFFSET(dest, spans->length);
    }
}

END_C_DECLS

#endif
