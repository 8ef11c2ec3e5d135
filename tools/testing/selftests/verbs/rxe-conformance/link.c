// SPDX-License-Identifier: GPL-2.0-only
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <linux/if_packet.h>
#include <linux/virtio_net.h>

#include "endpoint.h"
#include "link.h"
#include "system.h"

#ifndef VIRTIO_NET_HDR_GSO_UDP_L4
#define VIRTIO_NET_HDR_GSO_UDP_L4	5
#endif

struct frame {
	struct virtio_net_hdr offload;
	struct ether_header ethernet;
	u8 ip[IP_MAXPACKET + 64];
};

struct envelope envelope;

static int link_socket;
static u8 device_mac[ETH_ALEN];
static u16 next_id;

/* The frame that is being taken apart */
static struct frame arrived;
static u32 arrived_len, arrived_each, arrived_index;

static size_t ip_len(void)
{
	return options.ipv6 ? sizeof(struct ip6_hdr) : sizeof(struct iphdr);
}

static u16 ethertype(void)
{
	return htons(options.ipv6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP);
}

u16 internet_sum(const void *bytes, size_t len, u32 sum)
{
	for (const u8 *at = bytes; len; at += 2, len -= 2)
		sum += at[0] << 8 | at[1];
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

void link_open(const union ibv_gid *device_gid)
{
	struct sockaddr_ll address = { .sll_family = AF_PACKET, .sll_protocol = ethertype() };
	int room = 64 * MIB, on = 1;
	const char *mac;

	CHECK(options.peer_netdev);
	address.sll_ifindex = if_nametoindex(options.peer_netdev);
	link_socket = socket(AF_PACKET, SOCK_RAW, 0);
	CHECK(link_socket >= 0);
	CHECK(!setsockopt(link_socket, SOL_PACKET, PACKET_VNET_HDR, &on, sizeof(on)));
	CHECK(!setsockopt(link_socket, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)));
	CHECK(!bind(link_socket, (struct sockaddr *)&address, sizeof(address)));

	mac = read_file("/sys/class/net/%s/address", device_netdev(options.peer_device));
	for (int i = 0; i < ETH_ALEN; i++)
		device_mac[i] = strtoul(mac + 3 * i, NULL, 16);
	envelope = (struct envelope){ *device_gid, *device_gid, .source_port = 0xc123 };
	envelope.source.raw[15]++;
	if (options.no_batches)
		override_file(device_file(options.peer_device, "batching"), "0");
	/* The device cannot see that no NIC lies behind its veth. */
	override_file(device_file(options.peer_device, "batch_offload"), "1");
}

/* Gives the headers the lengths and the ID of a datagram with @len bytes behind them. */
static void fit_headers(u8 *headers, size_t len, u16 id)
{
	struct udphdr *udp = (void *)headers + ip_len();
	struct ip6_hdr *ip6 = (void *)headers;
	struct iphdr *ip = (void *)headers;

	udp->len = htons(UDP_LEN + len);
	if (options.ipv6) {
		ip6->ip6_plen = udp->len;
		return;
	}
	ip->tot_len = htons(sizeof(*ip) + UDP_LEN + len);
	ip->id = htons(id);
	ip->check = 0;
	ip->check = htons(~internet_sum(ip, sizeof(*ip), 0));
}

static void build_headers(u8 *headers)
{
	struct udphdr udp = { .source = htons(envelope.source_port), .dest = htons(ROCE_PORT) };
	struct ip6_hdr ip6 = {
		.ip6_flow = htonl(6 << 28 | envelope.traffic_class << 20),
		.ip6_nxt = IPPROTO_UDP,
		.ip6_hlim = 64,
	};
	struct iphdr ip = {
		.version = 4,
		.ihl = 5,
		.tos = envelope.traffic_class,
		.frag_off = htons(IP_DF),
		.ttl = 64,
		.protocol = IPPROTO_UDP,
	};

	memcpy(&ip6.ip6_src, &envelope.source, 16);
	memcpy(&ip6.ip6_dst, &envelope.destination, 16);
	memcpy(&ip.saddr, envelope.source.raw + 12, 4);
	memcpy(&ip.daddr, envelope.destination.raw + 12, 4);
	memcpy(headers, options.ipv6 ? (void *)&ip6 : &ip, ip_len());
	memcpy(headers + ip_len(), &udp, sizeof(udp));
}

static void mark_as_batch(struct frame *frame, size_t each)
{
	struct udphdr *udp = (void *)frame->ip + ip_len();
	size_t addresses_len = options.ipv6 ? 32 : 8;

	udp->check = htons(internet_sum((u8 *)udp - addresses_len, addresses_len,
					IPPROTO_UDP + ntohs(udp->len)));
	frame->offload = (struct virtio_net_hdr){
		.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
		.gso_type = VIRTIO_NET_HDR_GSO_UDP_L4,
		.hdr_len = ETH_HLEN + ip_len() + UDP_LEN,
		.gso_size = each + ICRC_LEN,
		.csum_start = ETH_HLEN + ip_len(),
		.csum_offset = offsetof(struct udphdr, check),
	};
}

static void send_frame(const u8 *bytes, size_t len, size_t each, bool bad_icrc)
{
	static struct frame frame;
	size_t headers_len = ip_len() + UDP_LEN, done = 0;
	u8 *body = frame.ip + headers_len, *at = body;
	u16 first_id = next_id;

	memset(&frame.offload, 0, sizeof(frame.offload));
	memcpy(frame.ethernet.ether_dhost, device_mac, ETH_ALEN);
	frame.ethernet.ether_shost[0] = 2;
	frame.ethernet.ether_type = ethertype();
	build_headers(frame.ip);
	do {
		size_t piece = MIN(each, len - done);
		u32 icrc;

		fit_headers(frame.ip, piece + ICRC_LEN, envelope.constant_id ? first_id : next_id);
		icrc = htole32(packet_icrc(frame.ip, headers_len, bytes + done, piece));
		at = mempcpy(mempcpy(at, bytes + done, piece), &icrc, ICRC_LEN);
		done += piece;
		next_id++;
	} while (done < len);
	at[-1] ^= bad_icrc;

	fit_headers(frame.ip, at - body, first_id);
	if (len > each)
		mark_as_batch(&frame, each);
	CHECK_EQ(send(link_socket, &frame, at - (u8 *)&frame, 0), at - (u8 *)&frame);
}

void link_send(const u8 *bytes, size_t len, size_t each)
{
	for (; options.no_batches && len > each; bytes += each, len -= each)
		send_frame(bytes, each, each, false);
	send_frame(bytes, len, each, envelope.bad_icrc);
}

static bool receive_frame(int timeout_ms)
{
	struct udphdr *udp = (void *)arrived.ip + ip_len();
	ssize_t len;

	do {
		if (!readable(link_socket, timeout_ms))
			return false;
		len = recv(link_socket, &arrived, sizeof(arrived), 0);
		CHECK(len > 0);
	} while (arrived.ip[options.ipv6 ? 6 : 9] != IPPROTO_UDP || udp->dest != htons(ROCE_PORT));

	arrived_len = (u8 *)&arrived + len - (u8 *)(udp + 1);
	CHECK_EQ(ntohs(udp->len), UDP_LEN + arrived_len);
	arrived_each = arrived.offload.gso_type ? arrived.offload.gso_size : arrived_len;
	arrived_index = 0;
	return true;
}

static void decode_headers(struct packet *packet, const u8 *headers)
{
	const struct udphdr *udp = (void *)headers + ip_len();
	const struct ip6_hdr *ip6 = (void *)headers;
	const struct iphdr *ip = (void *)headers;

	packet->source_port = ntohs(udp->source);
	packet->udp_checksum = udp->check;
	if (options.ipv6) {
		packet->traffic_class = ntohl(ip6->ip6_flow) >> 20;
		packet->flow_label = ntohl(ip6->ip6_flow) & 0xfffff;
		packet->hop_limit = ip6->ip6_hlim;
		return;
	}
	CHECK_EQ(ip->ihl, 5);
	CHECK_EQ(ntohs(ip->frag_off), IP_DF);
	CHECK_EQ(internet_sum(ip, sizeof(*ip), 0), 0xffff);
	packet->traffic_class = ip->tos;
	packet->hop_limit = ip->ttl;
}

bool link_receive(struct packet *packet, int timeout_ms)
{
	size_t headers_len = ip_len() + UDP_LEN, len;
	u32 headers[12], icrc;
	const u8 *bytes;

	if (arrived_index * arrived_each >= arrived_len && !receive_frame(timeout_ms))
		return false;
	bytes = arrived.ip + headers_len + arrived_index * arrived_each;
	len = MIN(arrived_each, arrived_len - arrived_index * arrived_each);
	CHECK_RANGE(len, BTH_LEN + ICRC_LEN, MAX_PACKET);

	*packet = (struct packet){
		.batch_len = howmany(arrived_len, arrived_each),
		.batch_index = arrived_index++,
	};
	memcpy(headers, arrived.ip, headers_len);
	decode_headers(packet, (u8 *)headers);
	fit_headers((u8 *)headers, len, ntohs(((struct iphdr *)headers)->id) + packet->batch_index);
	len -= ICRC_LEN;
	memcpy(&icrc, bytes + len, ICRC_LEN);
	CHECK_EQ(le32toh(icrc), packet_icrc((u8 *)headers, headers_len, bytes, len));
	packet_decode(packet, bytes, len);
	return true;
}
