//! `sump voice`, its `--serve`, and the audio files of `sump ask`.

mod conversation;
mod faults;
mod files;
mod real_services;
mod room;
mod serve;
mod sound;
mod wyoming;
