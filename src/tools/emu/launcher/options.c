/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "options.h"
#include "parse.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const struct option emu_flags[] = {
        {"profile", required_argument, NULL, 'p'},
        {"devices", required_argument, NULL, 'd'},
        {"gpus", required_argument, NULL, 'g'},
        {"gpu-rdma", required_argument, NULL, 'G'},
        {"topology", required_argument, NULL, 'T'},
        {"faults", required_argument, NULL, 'f'},
        {"seed", required_argument, NULL, 's'},
        {"memlock", required_argument, NULL, 'm'},
        {"host", required_argument, NULL, 'H'},
        {"limits", required_argument, NULL, 'l'},
        {"fail-command", required_argument, NULL, 'F'},
        {"timeout", required_argument, NULL, 't'},
        {"mtu", required_argument, NULL, 'M'},
        {"no-notifications", no_argument, NULL, 'N'},
        {"no-qkey-check", no_argument, NULL, 'Q'},
        {"no-low-latency", no_argument, NULL, 'L'},
        {"stats", no_argument, NULL, 'S'},
        {"stats-file", required_argument, NULL, 'o'},
        {"ctl", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0}};

void emu_options_print_help(void)
{
    fputs("Usage: efa_emu --profile NAME [OPTION]... COMMAND [ARG]...\n"
          "       efa_emu --ctl ACTION [ARG]...\n"
          "Run a command, and all its children, on emulated EFA devices.\n"
          "\n"
          "  --profile NAME      c5n (no RDMA), p4d (read), p5 (read and "
          "write),\n"
          "                      hpc7g (a later device that only reads)\n"
          "  --devices N         1 to 32 devices (1)\n"
          "  --gpus N            0 to 8 GPUs, with a stand-in CUDA driver (0)\n"
          "  --gpu-rdma WAY      how devices register GPU memory: dmabuf,\n"
          "                      peermem, both or none (both)\n"
          "  --topology NAME     flat, or switched as on a p5 (flat)\n"
          "  --host NAME         name the host (host0); under another "
          "efa_emu,\n"
          "                      stand on this host of its fabric\n"
          "  --faults LIST       percentages: reorder, rnr, lost, unacked, "
          "late,\n"
          "                      error, spurious; as in reorder=30,rnr=2. "
          "Also\n"
          "                      code=N, delay=MS, skip=N, limit=N and\n"
          "                      only=send|read|write|rdma\n"
          "  --seed N            seed of the faults (1)\n"
          "  --memlock SIZE      locked memory of each process (unlimited)\n"
          "  --limits LIST       fewer of qp, ah, mr, cq, pd, pages, "
          "write_pages;\n"
          "                      as in qp=4,ah=4\n"
          "  --fail-command [NAME:]N\n"
          "                      fail the Nth command; as in create_qp:2\n"
          "  --timeout MS        silence that the device bears with (3000)\n"
          "  --mtu BYTES         the longest send, 256 to 8928 (8928)\n"
          "  --no-notifications  no completion channels\n"
          "  --no-qkey-check     deliver packets with the wrong Q_Key\n"
          "  --no-low-latency    refuse the low-latency service level\n"
          "  --stats             print counters on stderr at the end\n"
          "  --stats-file FILE   write them to a file, as name=value lines\n"
          "  --help              print this\n"
          "\n"
          "Actions, on the fabric that EFA_EMU_FABRIC names. A PLACE is all,\n"
          "HOST or HOST:N for one device.\n"
          "  stats [PLACE]               print counters\n"
          "  faults LIST|none [PLACE]    replace a host's faults\n"
          "  fail-command [NAME:]N [PLACE]\n"
          "                              fail the Nth command from now\n"
          "  drop PLACE PLACE            drop packets from one to the other\n"
          "  outage PLACE                drop all packets from it and to it\n"
          "  lose PLACE                  lose its devices\n"
          "  flush PLACE                 put its QPs in the error state\n"
          "  heal                        end every drop, outage and loss\n"
          "\n"
          "Nothing here has been compared with EFA hardware, and time on the\n"
          "emulator says nothing about speed.\n",
          stdout);
}

emu_config_t emu_options_default_config(void)
{
    emu_config_t config = {.num_devices = 1,
                           .gpu_rdma    = EMU_GPU_RDMA_DMABUF |
                                       EMU_GPU_RDMA_PEERMEM,
                           .seed              = 1,
                           .timeout_ms        = 3000,
                           .mtu               = EMU_MAX_MSG_SIZE,
                           .has_notifications = true,
                           .checks_qkey       = true,
                           .has_low_latency   = true};

    memcpy(config.limits, emu_max_limits, sizeof(config.limits));
    emu_parse_faults("none", config.faults);
    return config;
}

static bool emu_options_take_host_flag(int flag, emu_config_t *config)
{
    switch (flag) {
    case 'p':
        return emu_parse_profile(optarg, &config->profile);
    case 'd':
        return emu_parse_number("--devices", optarg, 1, EMU_MAX_HOST_DEVICES,
                                &config->num_devices);
    case 'g':
        return emu_parse_number("--gpus", optarg, 0, EMU_MAX_GPUS,
                                &config->num_gpus);
    case 'G':
        return emu_parse_gpu_rdma(optarg, &config->gpu_rdma);
    case 'T':
        return emu_parse_topology(optarg, &config->topology);
    case 'f':
        return emu_parse_faults(optarg, config->faults);
    case 's':
        return emu_parse_number("--seed", optarg, 0, INT64_MAX, &config->seed);
    case 'l':
        return emu_parse_limits(optarg, config->limits);
    case 'F':
        return emu_parse_command_fault(optarg, &config->command_fault);
    case 't':
        return emu_parse_number("--timeout, in milliseconds,", optarg, 0,
                                INT32_MAX, &config->timeout_ms);
    case 'M':
        return emu_parse_number("--mtu", optarg, EMU_MIN_MSG_SIZE,
                                EMU_MAX_MSG_SIZE, &config->mtu);
    case 'N':
        config->has_notifications = false;
        return true;
    case 'L':
        config->has_low_latency = false;
        return true;
    case 'Q':
        config->checks_qkey = false;
        return true;
    default:
        return true;
    }
}

static bool
emu_options_take_own_flag(int flag, const char *word, emu_options_t *options)
{
    options->has_profile |= flag == 'p';
    options->wants_stats |= flag == 'S';
    options->is_control |= flag == 'c';
    options->wants_help |= flag == 'h';

    switch (flag) {
    case 'm':
        options->has_memlock = true;
        return emu_parse_size("--memlock", optarg, &options->memlock);
    case 'H':
        options->host = optarg;
        return emu_parse_host_name(optarg);
    case 'o':
        options->stats_file = optarg;
        return true;
    case ':':
        emu_log("%s needs a value; see --help", word);
        return false;
    case '?':
        emu_log("unknown option '%s'; see --help", word);
        return false;
    default:
        return true;
    }
}

static bool emu_options_scan(emu_options_t *options, emu_config_t *config)
{
    int first = 1;
    int flag;

    /* "+" stops at the command, whose flags are its own */
    optind = 0;
    while ((flag = getopt_long(options->argc, options->argv, "+:h", emu_flags,
                               NULL)) != -1) {
        if (!emu_options_take_own_flag(flag, options->argv[first], options) ||
            !emu_options_take_host_flag(flag, config)) {
            return false;
        }

        first = optind;
    }

    options->command = &options->argv[optind];
    return true;
}

bool emu_options_parse(int argc, char **argv, emu_options_t *options)
{
    emu_config_t config = emu_options_default_config();

    *options = (emu_options_t){.argc = argc, .argv = argv, .memlock = EMU_ANY};
    if (!emu_options_scan(options, &config)) {
        return false;
    }

    if (options->wants_help) {
        return true;
    }

    if (options->command[0] == NULL) {
        emu_log("no %s given; see --help",
                options->is_control ? "action" : "command");
        return false;
    }

    if (options->is_control && (options->command != &argv[2])) {
        emu_log("--ctl goes with no other option; see --help");
        return false;
    }

    return true;
}

void emu_options_apply(const emu_options_t *options, emu_config_t *config)
{
    emu_options_t copy = *options;

    emu_options_scan(&copy, config);
}
