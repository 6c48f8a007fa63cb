//! Internal to stridefuse: machine code for Lanes.
