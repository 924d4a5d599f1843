/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Protocol 1.0, as bytes that release 0.1.0 really sent: packets captured on
 * "lo", and the addresses and the key that its UCT calls returned. Released
 * peers depend on them, so never make them again from newer code. */

#include "fixture.h"

#include <uct/efa/efa_def.h>

extern "C" {
#include <uct/efa/base/efa_md.h>
#include <uct/efa/wire/efa_wire.h>
}

#include <map>
#include <netinet/in.h>
#include <set>
#include <sstream>
#include <unistd.h>

namespace surface {

namespace {

struct packet_vector {
    const char *hex;
    const char *fields;     /* Numbers are hexadecimal */
    const char *tail  = ""; /* Follows 'hex' so many times */
    size_t tail_count = 0;
};

/* clang-format off */

/* The receiver of the packets below. An interface address is the version, the
 * incarnation, the port address and the device address. */
const char UDP_ADDRESS[] =
    "0100" "20803a3c779de4ed" "b0ad69ec3b1749b5" "94a7" "0100"
    "02" "02" "08" "0024" "7f000001000000000000000000000000" "4473668b8a08a257";

/* On the emulator's profiles c5n, p4d and p5 */
const char *const SRD_ADDRESSES[] = {
    "0100" "7746eebfdbc52ccc" "00000000" "829d8d2a" "00000000"
    "00" "fe800000000000000efa00fffe000001" "a0ef0000" "e022" "00000000" "0100",
    "0100" "c6045ec2e41e207b" "00000000" "cc4ede6b" "00000000"
    "00" "fe800000000000000efa00fffe000001" "a0ef0000" "e022" "00000000" "0104",
    "0100" "32a1bc4853a5bbd2" "00000000" "a096fa04" "00000000"
    "00" "fe800000000000000efa00fffe000001" "a1ef0000" "e022" "00000000" "0104"};

/* On p5 */
const char UD_ADDRESS[] =
    "0100" "0a5a611063cbf623" "00000000" "c8fbeb6d" "00000000"
    "01" "fe800000000000000efa00fffe000001" "a1ef0000" "0010" "00000000" "0100";

/* For 32 bytes at REMOTE_ADDRESS, with all rights, on UDP */
const char REMOTE_KEY[] =
    "78219591d55367c6" "20bc1ae669550000" "2000000000000000" "ffffffff"
    "07000000";

const char PUT_OF_5[] =
    "06010001795785e3b723cc7ca4d911a778219591d55367c620bc1ae669550000"
    "08000000000000000500000000000000";

const char FIRST_MESSAGE[] =
    "18070001000000001f23cc7c00000000010058000000000038c30462888d9ae1"
    "20803a3c779de4ed71314b1e010000001f23cc7c000000000000000000000000"
    "020800247f0000010000000000000000000000004473668b8a08a2575acd1709"
    "7107b0b1c7d401006d6d6d6d6d";

const char FIRST_ACK[] =
    "3000000171314b1e000000002023cc7c010058000000000020803a3c779de4ed"
    "38c30462888d9ae1795785e301000000a4d911a7000000000000000000000000"
    "020800247f0000010000000000000000000000004473668b8a08a257b0ad69ec"
    "3b1749b594a701000000400000000000";

const packet_vector PACKETS[] = {
    {"0000050171314b1e000000002623cc7c",
     "ACK arg=0 credit=105 flow=1e4b3171 psn=0 ack=7ccc2326 rest=0"},
    {"2000a30171314b1e000000005223cc7c0000400000010000",
     "ACK arg=0 credit=1a3 flow=1e4b3171 psn=0 ack=7ccc2352 "
     "window=400000 words=0 flags=1 rest=0"},
    {"200000018503532d00000000f0b845bb00004000010000000600000000000000",
     "ACK arg=0 credit=100 flow=2d530385 psn=0 ack=bb45b8f0 "
     "window=400000 words=1 flags=0 bits=6 rest=0"},
    {"0101990271314b1ebb23cc7cbb23cc7c",
     "NAK arg=1 credit=299 flow=1e4b3171 psn=7ccc23bb ack=7ccc23bb "
     "rest=0"},
    {"120000016634fa4700000000a4d911a70100580000000000e6df7047e52dc005"
     "20803a3c779de4ed3298a6bb0100000041d720f1000000000000000000000000"
     "020800247f0000010000000000000000000000004473668b8a08a25739bab7af"
     "223c0fde1dbf0100",
     "CLOSE arg=0 credit=100 flow=47fa3466 psn=0 ack=a711d9a4 major=1 "
     "minor=0 caps=0 src_id=5c02de54770dfe6 dst_id=ede49d773c3a8020 "
     "src_flow=bba69832 epoch=1 first_psn=f120d741 cut_epoch=0 cut_psn=0"
     " port=39bab7af223c0fde1dbf0100 rest=0"},
    {"0201deab3298a6bb0000000041d720f1",
     "CLOSE arg=1 credit=abde flow=bba69832 psn=0 ack=f120d741 rest=0"},
    {"03000001c4bc5235f0b845bbc40116dc501f880501000000",
     "PART arg=0 credit=100 flow=3552bcc4 psn=bb45b8f0 ack=dc1601c4 "
     "total=1f50 stride=588 index=1 rest=588",
     "6d", 1416},
    {"44000001795785e3b623cc7ca4d911a7",
     "NOP ack_req arg=0 credit=100 flow=e3855779 psn=7ccc23b6 "
     "ack=a711d9a4 rest=0"},
    {"c40000016634fa4740d720f1a4d911a7",
     "NOP ack_req more arg=0 credit=100 flow=47fa3466 psn=f120d740 "
     "ack=a711d9a4 rest=0"},
    {"4500970bd5084a41a4d911a7d5a582b000000000",
     "CREDIT ack_req arg=0 credit=b97 flow=414a08d5 psn=a711d9a4 "
     "ack=b082a5d5 units=0 rest=0"},
    {"65010001ad2c2528d5a582b0a5d911a7000040000000000000060000",
     "CREDIT ack_req arg=1 credit=100 flow=28252cad psn=b082a5d5 "
     "ack=a711d9a5 window=400000 words=0 flags=0 units=600 rest=0"},
    {PUT_OF_5,
     "PUT arg=1 credit=100 flow=e3855779 psn=7ccc23b7 ack=a711d9a4 "
     "key=c66753d591952178 address=5569e61abc20 length=8 rest=8"},
    {"0700990271314b1ea4d911a7bb23cc7cb823cc7c000000000500000000000000",
     "REPLY arg=0 credit=299 flow=1e4b3171 psn=a711d9a4 ack=7ccc23bb "
     "request=7ccc23b8 offset=0 rest=8"},
    {"08070001795785e32123cc7ca4d911a76d6d6d6d6d",
     "AM arg=7 credit=100 flow=e3855779 psn=7ccc2321 ack=a711d9a4 rest=5"},
    {"49000001795785e35b23cc7ca4d911a7",
     "AM_PACK ack_req arg=0 credit=100 flow=e3855779 psn=7ccc235b "
     "ack=a711d9a4 length=5 id=7 rest=4d0",
     "050007006d6d6d6d6d000000", 103},
    {"ca070001ad2c2528d4a582b0a4d911a760ea0000e4c80000",
     "AM_FRAG ack_req more arg=7 credit=100 flow=28252cad psn=b082a5d4 "
     "ack=a711d9a4 total=ea60 offset=c8e4 rest=217c",
     "6d", 8572},
    {"0b000001795785e3b923cc7ca4d911a778219591d55367c620bc1ae669550000"
     "0800000000000000",
     "GET arg=0 credit=100 flow=e3855779 psn=7ccc23b9 ack=a711d9a4 "
     "key=c66753d591952178 address=5569e61abc20 length=8 rest=0"},
    {"0c000001795785e3b823cc7ca4d911a778219591d55367c620bc1ae669550000"
     "080000000000000088776655443322110000000000000000",
     "ATOMIC arg=0 credit=100 flow=e3855779 psn=7ccc23b8 ack=a711d9a4 "
     "key=c66753d591952178 address=5569e61abc20 length=8 "
     "value=1122334455667788 compare=0 rest=0"},
    {FIRST_MESSAGE,
     "AM arg=7 credit=100 flow=0 psn=7ccc231f ack=0 major=1 minor=0 "
     "caps=0 src_id=e19a8d886204c338 dst_id=ede49d773c3a8020 "
     "src_flow=1e4b3171 epoch=1 first_psn=7ccc231f cut_epoch=0 cut_psn=0"
     " port=5acd17097107b0b1c7d40100 rest=5"},
    {FIRST_ACK,
     "ACK arg=0 credit=100 flow=1e4b3171 psn=0 ack=7ccc2320 major=1 "
     "minor=0 caps=0 src_id=ede49d773c3a8020 dst_id=e19a8d886204c338 "
     "src_flow=e3855779 epoch=1 first_psn=a711d9a4 cut_epoch=0 cut_psn=0"
     " port=b0ad69ec3b1749b594a70100 window=400000 words=0 flags=0 "
     "rest=0"}};

/* clang-format on */

constexpr uint64_t REMOTE_ADDRESS = 0x5569e61abc20;

struct field {
    size_t offset;
    size_t length;
};

/* Of an interface address */
constexpr field INCARNATION = {2, 8};
constexpr field PORT_ADDR   = {10, 12};
constexpr field TOKEN       = {10, 8};
constexpr field UDP_PORT    = {18, 2};
constexpr field UDP_CAPS    = {20, 2};
constexpr field QPN_QKEY    = {10, 8};
constexpr field DEVICE_ADDR = {22, 29};
constexpr field LINK_DEVICE = {23, 28};
constexpr field PCI_ID      = {39, 4};
constexpr field HOST_ID     = {43, 8};
constexpr field RDMA_SERVED = {50, 1};

/* Of a packet that has a hello */
constexpr field FLOW          = {4, 4};
constexpr field PSN           = {8, 4};
constexpr field ACK           = {12, 4};
constexpr field CAPS          = {20, 4};
constexpr field SRC_ID        = {24, 8};
constexpr field DST_ID        = {32, 8};
constexpr field SRC_FLOW      = {40, 4};
constexpr field FIRST_PSN     = {48, 4};
constexpr field SRC_DEVICE    = {64, 28};
constexpr field SRC_PORT_ADDR = {92, 12};
constexpr field SRC_UDP_PORT  = {100, 2};

std::string get(const std::string &bytes, field where)
{
    return bytes.substr(where.offset, where.length);
}

void set(std::string &bytes, field where, const std::string &value)
{
    REQUIRE(value.size() == where.length);
    bytes.replace(where.offset, where.length, value);
}

template <typename T> std::string bytes_of(const T &value)
{
    return {(const char *)&value, sizeof(value)};
}

std::string unhex(const std::string &hex)
{
    std::string bytes;

    for (size_t i = 0; i < hex.size(); i += 2) {
        bytes += (char)std::stoul(hex.substr(i, 2), nullptr, 16);
    }

    return bytes;
}

std::string hex(const std::string &bytes)
{
    std::string text;

    for (uint8_t byte : bytes) {
        text += "0123456789abcdef"[byte >> 4];
        text += "0123456789abcdef"[byte & 15];
    }

    return text;
}

void describe_extensions(std::ostream &out, const uct_efa_view_t &view)
{
    const uct_efa_hello_t *hello = view.hello;
    const uct_efa_sack_t *sack   = view.sack;
    uint64_t bits;

    if (hello != nullptr) {
        out << " major=" << +hello->major << " minor=" << +hello->minor
            << " caps=" << hello->caps << " src_id=" << hello->src_id
            << " dst_id=" << hello->dst_id << " src_flow=" << hello->src_flow
            << " epoch=" << hello->epoch << " first_psn=" << hello->first_psn
            << " cut_epoch=" << hello->cut_epoch
            << " cut_psn=" << hello->cut_psn
            << " port=" << hex(bytes_of(hello->src_addr.port));
    }

    if (sack != nullptr) {
        out << " window=" << sack->window << " words=" << +sack->words
            << " flags=" << +sack->flags;
        for (size_t i = 0; i < sack->words; ++i) {
            memcpy(&bits, (const char *)(sack + 1) + (i * 8), 8);
            out << " bits=" << bits;
        }
    }
}

/* Returns the size of what comes before the data */
size_t describe_body(std::ostream &out, const uct_efa_view_t &view)
{
    auto *part   = (const uct_efa_part_t *)view.body;
    auto *credit = (const uct_efa_credit_t *)view.body;
    auto *reply  = (const uct_efa_reply_t *)view.body;
    auto *record = (const uct_efa_am_rec_t *)view.body;
    auto *frag   = (const uct_efa_am_frag_t *)view.body;
    auto *rma    = (const uct_efa_rma_t *)view.body;
    auto *atomic = (const uct_efa_atomic_t *)view.body;

    switch (view.type) {
    case UCT_EFA_PKT_PART:
        out << " total=" << part->total << " stride=" << part->stride
            << " index=" << part->index;
        return sizeof(*part);
    case UCT_EFA_PKT_CREDIT:
        out << " units=" << credit->units;
        return sizeof(*credit);
    case UCT_EFA_PKT_REPLY:
        out << " request=" << reply->request_psn << " offset=" << reply->offset;
        return sizeof(*reply);
    case UCT_EFA_PKT_AM_PACK:
        out << " length=" << record->length << " id=" << +record->id;
        return sizeof(*record);
    case UCT_EFA_PKT_AM_FRAG:
        out << " total=" << frag->total << " offset=" << frag->offset;
        return sizeof(*frag);
    case UCT_EFA_PKT_PUT:
    case UCT_EFA_PKT_GET:
    case UCT_EFA_PKT_ATOMIC:
        out << " key=" << rma->key << " address=" << rma->address
            << " length=" << rma->length;
        if (view.type != UCT_EFA_PKT_ATOMIC) {
            return sizeof(*rma);
        }

        out << " value=" << atomic->value << " compare=" << atomic->compare;
        return sizeof(*atomic);
    default:
        return 0;
    }
}

/* What today's parser makes of a packet */
std::string describe(std::string packet)
{
    static const std::map<int, const char *> names = {
            {UCT_EFA_PKT_ACK, "ACK"},         {UCT_EFA_PKT_NAK, "NAK"},
            {UCT_EFA_PKT_CLOSE, "CLOSE"},     {UCT_EFA_PKT_PART, "PART"},
            {UCT_EFA_PKT_NOP, "NOP"},         {UCT_EFA_PKT_CREDIT, "CREDIT"},
            {UCT_EFA_PKT_PUT, "PUT"},         {UCT_EFA_PKT_REPLY, "REPLY"},
            {UCT_EFA_PKT_AM, "AM"},           {UCT_EFA_PKT_AM_PACK, "AM_PACK"},
            {UCT_EFA_PKT_AM_FRAG, "AM_FRAG"}, {UCT_EFA_PKT_GET, "GET"},
            {UCT_EFA_PKT_ATOMIC, "ATOMIC"}};
    std::ostringstream out;
    uct_efa_view_t view;
    size_t body_header;

    if (uct_efa_wire_parse(packet.data(), packet.size(), &view) !=
        UCT_EFA_PARSE_OK) {
        return "rejected";
    }

    out << std::hex << names.at(view.type)
        << ((view.hdr->type_flags & UCT_EFA_HDR_ACK_REQ) ? " ack_req" : "")
        << ((view.hdr->type_flags & UCT_EFA_HDR_MORE) ? " more" : "")
        << " arg=" << +view.hdr->arg << " credit=" << view.hdr->credit
        << " flow=" << view.hdr->flow << " psn=" << view.hdr->psn
        << " ack=" << view.hdr->ack;
    describe_extensions(out, view);
    body_header = describe_body(out, view);
    out << " rest=" << (view.length - body_header);
    return out.str();
}

std::string address_of(const node &self)
{
    return {(const char *)self.addr.iface, self.attr.iface_addr_len};
}

address as_uct(const std::string &iface_address)
{
    address result = {};

    iface_address.copy((char *)result.iface, sizeof(result.iface));
    get(iface_address, DEVICE_ADDR)
            .copy((char *)result.device, sizeof(result.device));
    return result;
}

/* The node can reach the released address, and its own differs from that only
 * in the fields that vary */
void expect_same_form(const node &self, std::string released,
                      std::initializer_list<field> varying)
{
    std::string own = address_of(self);
    address peer    = as_uct(released);

    EXPECT_TRUE(uct_iface_is_reachable(self.iface,
                                       (uct_device_addr_t *)peer.device,
                                       (uct_iface_addr_t *)peer.iface));
    for (field each : varying) {
        set(released, each, get(own, each));
    }

    EXPECT_EQ(hex(released), hex(own));
    EXPECT_EQ(hex(get(released, DEVICE_ADDR)),
              hex({(const char *)self.addr.device, self.attr.device_addr_len}));
}

} // namespace


/* A socket of the test's own plays the released peer */
class base_vectors_udp : public quiet_test {
protected:
    void SetUp() override
    {
        sockaddr_in addr = loopback(0);
        socklen_t size   = sizeof(addr);

        if (expected_link() != "udp") {
            GTEST_SKIP() << "the link is not udp";
        }

        m_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        REQUIRE(bind(m_fd, (sockaddr *)&addr, size) == 0);
        REQUIRE(getsockname(m_fd, (sockaddr *)&addr, &size) == 0);
        set(released, UDP_PORT, bytes_of(ntohs(addr.sin_port)));
    }

    void TearDown() override
    {
        close(m_fd);
    }

    /* Sends a packet that has a hello, with the ids of this run */
    void send(const node &to, std::string packet) const
    {
        std::string own = address_of(to);
        uint16_t port;

        set(packet, DST_ID, get(own, INCARNATION));
        set(packet, SRC_UDP_PORT, get(released, UDP_PORT));
        packet.insert(0, get(own, TOKEN));
        get(own, UDP_PORT).copy((char *)&port, sizeof(port));

        sockaddr_in addr = loopback(port);
        REQUIRE(sendto(m_fd, packet.data(), packet.size(), 0, (sockaddr *)&addr,
                       sizeof(addr)) > 0);
    }

    /* The next packet of that type, which must come with the released token */
    std::string receive(int type) const
    {
        char datagram[16 * KB];
        ssize_t length;

        REQUIRE(progress_until([&] {
            length = recv(m_fd, datagram, sizeof(datagram), MSG_DONTWAIT);
            return (length > 8) && ((datagram[8] & 0x0f) == type);
        }));
        EXPECT_EQ(hex(get(released, TOKEN)), hex({datagram, 8}));
        return {datagram + 8, (size_t)length - 8};
    }

    /* Acknowledges all packets up to @a last, which has a hello */
    void acknowledge(const node &to, const std::string &last) const
    {
        std::string ack = unhex(FIRST_ACK);
        uint32_t psn;

        get(last, PSN).copy((char *)&psn, sizeof(psn));
        set(ack, FLOW, get(last, SRC_FLOW));
        set(ack, ACK, bytes_of(psn + 1));
        send(to, ack);
    }

    std::string released = unhex(UDP_ADDRESS);

private:
    static sockaddr_in loopback(uint16_t port)
    {
        return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    }

    int m_fd = -1;
};


TEST(base_vectors, every_type_of_packet_is_parsed)
{
    std::set<int> types;

    for (const packet_vector &vector : PACKETS) {
        std::string packet = unhex(vector.hex);

        for (size_t i = 0; i < vector.tail_count; ++i) {
            packet += unhex(vector.tail);
        }

        EXPECT_EQ(vector.fields, describe(packet));
        types.insert(packet[0] & 0x0f);
    }

    EXPECT_EQ(13u, types.size());
}

TEST(base_vectors, verbs_addresses)
{
    std::string released = unhex(UD_ADDRESS);

    if ((getenv("EFA_EMU_FABRIC") == nullptr) || (expected_link() == "udp")) {
        GTEST_SKIP() << "needs a verbs link on efa_emu";
    }

    node self;
    std::string own = address_of(self);

    if (expected_link() == "ud") {
        expect_same_form(self, released, {INCARNATION, QPN_QKEY, PCI_ID});
        return;
    }

    if (!self.may_use_rdma(GET_ZCOPY)) {
        released = unhex(SRD_ADDRESSES[0]);
    } else {
        released = unhex(SRD_ADDRESSES[1 + (get(own, PCI_ID)[0] & 1)]);
    }

    /* The release was built with an rdma-core that lacks RDMA write */
    if (self.may_use_rdma(PUT_ZCOPY)) {
        set(released, RDMA_SERVED, "\x0c");
    }

    expect_same_form(self, released, {INCARNATION, QPN_QKEY});
}

TEST_F(base_vectors_udp, addresses)
{
    node self;

    set(released, HOST_ID, get(address_of(self), HOST_ID));
    expect_same_form(self, released, {INCARNATION, TOKEN, UDP_PORT, UDP_CAPS});
}

TEST_F(base_vectors_udp, a_packed_key_has_the_released_form)
{
    node self;
    region &memory = self.map(32);
    std::string own((const char *)memory.packed_key,
                    self.dom->attr.rkey_packed_size);
    std::string key = unhex(REMOTE_KEY);

    set(key, {0, 8}, get(own, {0, 8}));
    set(key, {8, 8}, bytes_of((uint64_t)memory.data));
    EXPECT_EQ(hex(key), hex(own));
}

TEST_F(base_vectors_udp, a_key_is_told_from_stray_bytes)
{
    auto is_plausible = [](const std::string &bytes) {
        return uct_efa_rkey_is_plausible((const uct_efa_rkey_t *)bytes.data());
    };
    std::string key = unhex(REMOTE_KEY);

    /* A put-only region that is too large for the device gives it no right */
    for (uint32_t device_key : {UCT_EFA_LINK_NO_KEY, 0x100u}) {
        for (uint32_t rights = 0; rights < 8; ++rights) {
            set(key, {24, 4}, bytes_of(device_key));
            set(key, {28, 4}, bytes_of(rights));
            EXPECT_TRUE(is_plausible(key)) << hex(key);
        }
    }

    for (char byte : {'\0', '\1', 'a', '\xff'}) {
        EXPECT_FALSE(is_plausible(std::string(key.size(), byte)));
    }

    EXPECT_FALSE(is_plausible("\1" + std::string(key.size() - 1, '\0')));
}

TEST_F(base_vectors_udp, the_released_first_packet_is_delivered)
{
    node self;

    send(self, unhex(FIRST_MESSAGE));
    REQUIRE(self.wait_for_messages(1));
    EXPECT_EQ("mmmmm", self.inbox[0]);
}

TEST_F(base_vectors_udp, our_first_packet_is_as_released)
{
    node self;
    endpoint ep(self, as_uct(released));
    std::string own    = address_of(self);
    std::string wanted = unhex(FIRST_MESSAGE);

    REQUIRE_OK(ep.try_post(AM_BCOPY, {"mmmmm", 5, nullptr}));
    std::string packet = receive(UCT_EFA_PKT_AM);

    set(wanted, PSN, get(packet, PSN));
    set(wanted, FIRST_PSN, get(packet, PSN));
    set(wanted, SRC_FLOW, get(packet, SRC_FLOW));
    set(wanted, SRC_ID, get(own, INCARNATION));
    set(wanted, SRC_DEVICE, get(own, LINK_DEVICE));
    set(wanted, SRC_PORT_ADDR, get(own, PORT_ADDR));

    /* The release ignores these, and offers none itself */
    set(wanted, CAPS, unhex("07000000"));

    /* A packet that is sent again also asks for an acknowledgement */
    packet[0] &= ~0x40;
    EXPECT_EQ(hex(wanted), hex(packet));
    acknowledge(self, packet);
    ep.drain();
}

TEST_F(base_vectors_udp, a_put_by_the_released_key_is_as_released)
{
    const uint64_t value = 5;
    std::string wanted   = unhex(PUT_OF_5).substr(16);
    uct_rkey_bundle_t key;
    node self;
    endpoint ep(self, as_uct(released));

    REQUIRE_OK(
            uct_rkey_unpack(efa_component(), unhex(REMOTE_KEY).data(), &key));
    REQUIRE_OK(ep.try_post(PUT_SHORT, {&value, sizeof(value), nullptr},
                           {REMOTE_ADDRESS, key.rkey}));
    std::string packet = receive(UCT_EFA_PKT_PUT);

    /* After the header and the hello */
    EXPECT_EQ(hex(wanted), hex(packet.substr(16 + 88)));
    acknowledge(self, packet);
    ep.drain();
    uct_rkey_release(efa_component(), &key);
}

} // namespace surface
